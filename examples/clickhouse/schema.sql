-- The stalls of a fleet, for a cluster called `lookback` whose servers have the macros {shard} and
-- {replica}. Run it once, with clickhouse-client --multiquery. See docs/guides/clickhouse.md.

CREATE DATABASE IF NOT EXISTS lookback ON CLUSTER lookback;

-- Of the rows with one id, the longest stays: a stall may be sent again, and again at its end.
CREATE TABLE IF NOT EXISTS lookback.stalls_local ON CLUSTER lookback
(
    time DateTime,
    id String,
    fingerprint String,
    hostname String,
    boot_id String,
    wall_ns UInt64,
    duration_ns UInt64,
    open UInt8,
    kind String,
    name String,
    service String,
    process String,
    port UInt16,
    peer String,
    usual_ns UInt64,
    victims UInt32,
    unit String,
    container_id String,
    container_name String,
    pod String,
    namespace String,
    lock String,
    cause String,
    cause_detail String,
    cause_process String,
    cause_container String,
    cause_function String,
    cause_file String,
    cause_line UInt32,
    common_function String,
    verdict String,
    advice String,
    path String
)
ENGINE = ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/lookback/stalls', '{replica}', duration_ns)
PARTITION BY toYYYYMM(time)
ORDER BY id;

-- All rows of one id go to one shard. Read it with FINAL, which drops duplicates that are not yet merged.
CREATE TABLE IF NOT EXISTS lookback.stalls ON CLUSTER lookback AS lookback.stalls_local
ENGINE = Distributed(lookback, lookback, stalls_local, cityHash64(id));
