#include "chunk_pack.h"

#include "cleanup.h"

#include <zstd.h>

#define COMPRESSION_LEVEL 1

int chunk_pack(struct chunk_packer *packer, struct chunk_header header, const void *raw,
	       size_t raw_bytes)
{
	if (raw_bytes > TABLE_MAX_BYTES)
		return -EFBIG;
	if (!packer->zstd)
		packer->zstd = ZSTD_createCCtx();
	struct bytes *packed = &packer->packed;
	if (!packer->zstd || !bytes_resize(packed, ZSTD_compressBound(raw_bytes)))
		return -ENOMEM;
	size_t packed_bytes = ZSTD_compressCCtx(packer->zstd, packed->data, packed->size, raw,
						raw_bytes, COMPRESSION_LEVEL);
	if (ZSTD_isError(packed_bytes))
		return -ENOMEM;
	packed->size = packed_bytes;
	header.magic = CHUNK_MAGIC;
	header.raw_bytes = (uint32_t)raw_bytes;
	header.packed_bytes = (uint32_t)packed_bytes;
	header.packed_checksum = checksum(packed->data, packed_bytes);
	packer->header = header;
	return 0;
}

int chunk_pack_pages(struct chunk_packer *packer, const struct page *pages, size_t count)
{
	const struct page *last = &pages[count - 1];
	struct page_span end = page_span(last);
	struct chunk_header header = {
		.type = CHUNK_EVENTS,
		.stream = pages->header.stream,
		.writer = pages->header.writer,
		.first_ns = page_span(pages).first_time,
		.last_ns = end.last_time,
		.events = (uint32_t)(last->header.events_before + end.events -
				     pages->header.events_before),
	};
	return chunk_pack(packer, header, pages, count * sizeof(*pages));
}

bool chunk_unpack(struct chunk_packer *packer, const struct chunk_header *header,
		  const void *packed, void *raw)
{
	if (!packer->unzstd)
		packer->unzstd = ZSTD_createDCtx();
	return packer->unzstd && ZSTD_decompressDCtx(packer->unzstd, raw, header->raw_bytes, packed,
						     header->packed_bytes) == header->raw_bytes;
}

void chunk_packer_clear(struct chunk_packer *packer)
{
	ZSTD_freeDCtx(TAKE(packer->unzstd));
	ZSTD_freeCCtx(TAKE(packer->zstd));
	bytes_clear(&packer->packed);
}
