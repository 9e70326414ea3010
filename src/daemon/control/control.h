/*
 * The recorder's end of the control socket. A client sends one message and gets one back, each a
 * list of pairs. A request has the key "command"; a reply with the key "error" is a failure.
 */
#pragma once

#include "loop.h"
#include "pairs.h"

struct control;

/* Takes over `client_fd`, and answers it now or later. */
typedef void (*control_handler)(void *context, const struct bytes *request, int client_fd);

struct control_setup {
	struct loop *loop;
	int dir_fd;
	const char *name;
	bool open_to_all; /* else it serves root and the recorder's own user alone */
	control_handler handler;
	void *context;
};

int control_listen(const struct control_setup *setup, struct control **ret, struct error *err);
/* Handles the messages that have arrived, without waiting for the loop. */
void control_catch_up(struct control *control);
void control_free(struct control *control);

/* Both close the descriptor, never block, and accept a negative one. */
void control_reply(int client_fd, const struct bytes *reply);
void control_refuse(int client_fd, const char *message);
/* Leaves both descriptors open. */
void control_reply_with_file(int client_fd, int file_fd);
