#include "snapshot_writer.h"

#include "fileio.h"
#include "state_record.h"

#include <zstd.h>

/* A reader holds one chunk for every CPU and stream at once. */
#define PAGES_PER_CHUNK 16
#define COMPRESSION_LEVEL 1
#define WRITE_BYTES (512 * KIB)

struct snapshot_writer {
	int fd;
	ZSTD_CCtx *zstd;
	uint64_t written_bytes;
	struct bytes unwritten;
	VEC(struct chunk_header) index;
};

int snapshot_writer_new(int fd, struct snapshot_writer **ret)
{
	AUTO(snapshot_writer_free) struct snapshot_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return -ENOMEM;
	writer->fd = fd;
	writer->zstd = ZSTD_createCCtx();
	struct file_header header = {FILE_MAGIC, FORMAT_VERSION, 0};
	header.checksum = HEADER_CHECKSUM(&header);
	bytes_append(&writer->unwritten, &header, sizeof(header));
	if (!writer->zstd || writer->unwritten.failed)
		return -ENOMEM;
	*ret = TAKE(writer);
	return 0;
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
	if (!writer)
		return;
	ZSTD_freeCCtx(writer->zstd);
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
	/* Lets the disk work while we compress; the caller's fsync() reports any error. */
	(void)sync_file_range(writer->fd, (off_t)writer->written_bytes, (off_t)bytes->size,
			      SYNC_FILE_RANGE_WRITE);
	writer->written_bytes += bytes->size;
	bytes->size = 0;
	return 0;
}

static int write_chunk(struct snapshot_writer *writer, struct chunk_header header, const void *raw,
		       size_t raw_bytes)
{
	if (raw_bytes > TABLE_MAX_BYTES || writer->index.count > CHUNK_COUNT_MAX)
		return -EFBIG;
	size_t start = writer->unwritten.size, bound = ZSTD_compressBound(raw_bytes);
	uint8_t *room = bytes_extend(&writer->unwritten, sizeof(header) + bound);
	if (!room)
		return -ENOMEM;
	size_t packed_bytes = ZSTD_compressCCtx(writer->zstd, room + sizeof(header), bound, raw,
						raw_bytes, COMPRESSION_LEVEL);
	if (ZSTD_isError(packed_bytes))
		return -ENOMEM;
	header.magic = CHUNK_MAGIC;
	header.offset = writer->written_bytes + start;
	header.raw_bytes = (uint32_t)raw_bytes;
	header.packed_bytes = (uint32_t)packed_bytes;
	header.packed_checksum = checksum(room + sizeof(header), packed_bytes);
	header.checksum = HEADER_CHECKSUM(&header);
	memcpy(room, &header, sizeof(header));
	writer->unwritten.size = start + sizeof(header) + packed_bytes;
	if (!vec_push(&writer->index, header))
		return -ENOMEM;
	return writer->unwritten.size >= WRITE_BYTES ? flush(writer) : 0;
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
		size_t part = LESSER(count - first, PAGES_PER_CHUNK);
		struct chunk_header header = {
			.type = CHUNK_EVENTS,
			.stream = pages[first].header.stream,
			.writer = pages[first].header.writer,
		};
		for (size_t i = 0; i < part; i++) {
			struct page_span span = page_span(&pages[first + i]);
			if (!header.events)
				header.first_ns = span.first_time;
			header.last_ns = span.last_time;
			header.events += span.events;
		}
		int r = write_chunk(writer, header, &pages[first], part * sizeof(*pages));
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
