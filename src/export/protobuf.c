#include "protobuf.h"

#include "output.h"

#define VARINT_MAX_BYTES 10

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES };

static size_t put_varint(uint8_t *to, uint64_t value)
{
	size_t size = 0;
	for (; value >= 0x80; value >>= 7)
		to[size++] = (uint8_t)(value | 0x80);
	to[size++] = (uint8_t)value;
	return size;
}

void pb_varint(struct bytes *to, uint64_t value)
{
	uint8_t room[VARINT_MAX_BYTES];
	if (to->size + sizeof(room) <= to->capacity)
		to->size += put_varint(to->data + to->size, value);
	else
		bytes_append(to, room, put_varint(room, value));
}

static void put_tag(struct bytes *to, unsigned field, enum wire_type type)
{
	pb_varint(to, field << 3 | type);
}

void pb_number(struct bytes *to, unsigned field, uint64_t value)
{
	put_tag(to, field, WIRE_VARINT);
	pb_varint(to, value);
}

void pb_fixed64(struct bytes *to, unsigned field, uint64_t bits)
{
	put_tag(to, field, WIRE_FIXED64);
	bytes_append(to, &bits, sizeof(bits));
}

void pb_bytes(struct bytes *to, unsigned field, const void *data, size_t size)
{
	put_tag(to, field, WIRE_BYTES);
	pb_varint(to, size);
	bytes_append(to, data, size);
}

void pb_text(struct bytes *to, unsigned field, const char *text)
{
	char room[8192];
	text = text_as_utf8(text, room, sizeof(room));
	pb_bytes(to, field, text, strlen(text));
}

size_t pb_open(struct bytes *to, unsigned field)
{
	put_tag(to, field, WIRE_BYTES);
	pb_varint(to, 0);
	return to->size;
}

void pb_close(struct bytes *to, size_t start)
{
	uint8_t length[VARINT_MAX_BYTES];
	size_t size = to->size - start, more = put_varint(length, size) - 1;
	if (to->failed || (more && !bytes_extend(to, more)))
		return;
	if (more)
		memmove(to->data + start + more, to->data + start, size);
	memcpy(to->data + start - 1, length, more + 1);
}
