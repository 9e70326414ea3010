#include "snapshot_writer.h"

#include "fileio.h"
#include "state_record.h"

/* A reader holds one chunk for every CPU and stream at once. */
#define PAGES_PER_CHUNK 16

#define WRITE_BYTES (512 * KIB)

struct snapshot_writer {
	int fd;
	struct chunk_packer packer;
	uint64_t written_bytes, hurried_bytes;
	struct bytes unwritten;
	VEC(struct chunk_header) index;
};

int snapshot_writer_new(int fd, struct snapshot_writer **ret)
{
	AUTO(snapshot_writer_free) struct snapshot_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return -ENOMEM;
	writer->fd = fd;

	struct file_header header = {.magic = FILE_MAGIC, .version = FORMAT_VERSION, .checksum = 0};
	header.checksum = HEADER_CHECKSUM(&header);
	bytes_append(&writer->unwritten, &header, sizeof(header));
	if (writer->unwritten.failed)
		return -ENOMEM;
	*ret = TAKE(writer);
	return 0;
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
	if (!writer)
		return;
	chunk_packer_clear(&writer->packer);
	bytes_clear(&writer->unwritten);
	vec_clear(&writer->index);
	free(writer);
}

static int flush(struct snapshot_writer *writer)
{
	struct bytes *bytes = &writer->unwritten;
	int r = bytes->failed ? -ENOMEM : write_all(writer->fd, bytes->data, bytes->size);
	if (r < 0)
		return r;
	writer->written_bytes += bytes->size;
	bytes->size = 0;
	if (writer->written_bytes - writer->hurried_bytes < WRITE_BYTES)
		return 0;
	/* Lets the disk work while we compress; the caller's fsync() reports any error. */
	(void)sync_file_range(writer->fd, (off_t)writer->hurried_bytes,
			      (off_t)(writer->written_bytes - writer->hurried_bytes),
			      SYNC_FILE_RANGE_WRITE);
	writer->hurried_bytes = writer->written_bytes;
	return 0;
}

int64_t snapshot_writer_flush(struct snapshot_writer *writer)
{
	int r = flush(writer);
	return r < 0 ? r : (int64_t)writer->written_bytes;
}

void snapshot_writer_shrink(struct snapshot_writer *writer)
{
	chunk_packer_clear(&writer->packer);
	if (!writer->unwritten.size && !writer->unwritten.failed)
		bytes_clear(&writer->unwritten);
}

int snapshot_write_packed(struct snapshot_writer *writer, const struct chunk_header *header,
			  const void *packed)
{
	if (writer->index.count > CHUNK_COUNT_MAX)
		return -EFBIG;
	struct chunk_header placed = *header;
	placed.offset = writer->written_bytes + writer->unwritten.size;
	placed.checksum = HEADER_CHECKSUM(&placed);
	bytes_append(&writer->unwritten, &placed, sizeof(placed));
	bytes_append(&writer->unwritten, packed, placed.packed_bytes);
	if (!vec_push(&writer->index, placed))
		return -ENOMEM;
	return writer->unwritten.size >= WRITE_BYTES ? flush(writer) : 0;
}

static int write_chunk(struct snapshot_writer *writer, struct chunk_header header, const void *raw,
		       size_t raw_bytes)
{
	int r = chunk_pack(&writer->packer, header, raw, raw_bytes);
	return r < 0 ? r
		     : snapshot_write_packed(writer, &writer->packer.header,
					     writer->packer.packed.data);
}

int snapshot_write_summary(struct snapshot_writer *writer, const struct bytes *pairs)
{
	if (pairs->failed)
		return -ENOMEM;
	return write_chunk(writer, (struct chunk_header){.type = CHUNK_SUMMARY}, pairs->data,
			   pairs->size);
}

int snapshot_write_records(struct snapshot_writer *writer, enum chunk_type type,
			   const struct ring_identity *identity, const struct bytes *records)
{
	AUTO_VALUE(bytes_clear) struct bytes pages = {0};
	for (size_t done = 0, count = 0; done < records->size; count++) {
		size_t size = state_records_fitting(records->data + done, records->size - done);
		if (!size)
			return -EBADMSG;
		struct page *page = bytes_extend(&pages, sizeof(*page));
		if (!page)
			return -ENOMEM;
		pages_label(page, 1, identity);
		/* So that in a memory dump it is never taken for the recorder's own. */
		page->header.ring_id = 0;
		page_begin(page, count + 1, 0, count);
		page_append(page, records->data + done, size);
		done += size;
	}
	struct chunk_header header = {.type = (uint16_t)type, .stream = STREAM_STATE};
	return write_chunk(writer, header, pages.data, pages.size);
}

int snapshot_write_pages(struct snapshot_writer *writer, const struct page *pages, size_t count)
{
	for (size_t first = 0; first < count; first += PAGES_PER_CHUNK) {
		int r = chunk_pack_pages(&writer->packer, &pages[first],
					 LESSER(count - first, PAGES_PER_CHUNK));
		if (r == 0)
			r = snapshot_write_packed(writer, &writer->packer.header,
						  writer->packer.packed.data);
		if (r < 0)
			return r;
	}
	return 0;
}

int snapshot_writer_finish(struct snapshot_writer *writer)
{
	struct file_trailer trailer = {writer->written_bytes + writer->unwritten.size,
				       TRAILER_MAGIC};
	int r = write_chunk(writer, (struct chunk_header){.type = CHUNK_INDEX}, writer->index.items,
			    writer->index.count * sizeof(struct chunk_header));
	if (r < 0)
		return r;
	bytes_append(&writer->unwritten, &trailer, sizeof(trailer));
	return flush(writer);
}
