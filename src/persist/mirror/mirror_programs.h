/* Copies programs' rings to a disk. They cannot live there, since writeback would block writers. */
#pragma once

/* In a worker. Returns 0 or a negative errno. A ring that cannot be read costs only itself. */
int mirror_programs(int rings_fd, int boot_fd);
