#include "code_mapping.h"

#include "idmap.h"
#include "maps_line.h"

bool code_mapping_records(const struct code_mapping *mapping, uint64_t secret,
			  struct state_record *file, struct state_record *mapped)
{
	*mapped = (struct state_record){.type = STATE_MAPPING,
					.time_ns = mapping->time_ns,
					.mapping = {.start = mapping->start,
						    .bytes = mapping->bytes,
						    .file_id = ANONYMOUS_FILE_ID,
						    .pid = mapping->pid}};
	if (is_anonymous_path(mapping->path))
		return false;
	*file = (struct state_record){.type = STATE_FILE,
				      .time_ns = mapping->time_ns,
				      .file = mapping->identity,
				      .text = {mapping->path}};
	if (mapping->identity.build_id_bytes)
		file->file.device = file->file.inode = 0;
	/* Programs of 32 and of 64 bits have different vDSOs under the one name. */
	uint64_t variant =
		mapping->path[0] == '[' ? mapping->start > UINT32_MAX : mapping->inode_generation;
	uint64_t hash = hash_bytes(secret + variant, &file->file, sizeof(file->file));
	file->file.id = hash_bytes(hash, mapping->path, strlen(mapping->path)) | 1ULL << 63;
	mapped->mapping.file_id = file->file.id;
	mapped->mapping.offset = mapping->offset;
	return true;
}
