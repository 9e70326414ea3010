-- Five questions about a fleet's stalls. See docs/guides/clickhouse.md.

-- Which causes have cost most this week?
SELECT fingerprint, count() AS stalls, round(sum(duration_ns) / 1e9, 1) AS seconds,
    uniqExact(hostname) AS hosts, argMax(verdict, duration_ns) AS worst
FROM lookback.stalls FINAL
WHERE time > now() - INTERVAL 7 DAY
GROUP BY fingerprint
ORDER BY seconds DESC
LIMIT 20;

-- Which causes began with this deploy, and on which hosts? Put its time in place of the one below.
SELECT fingerprint, min(time) AS first_seen, count() AS stalls,
    arraySort(groupUniqArray(hostname)) AS hosts, argMax(verdict, duration_ns) AS worst
FROM lookback.stalls FINAL
GROUP BY fingerprint
HAVING first_seen >= toDateTime('2026-01-31 12:00:00', 'UTC')
ORDER BY stalls DESC;

-- Which hosts stall most, and mainly for what?
SELECT hostname, sum(of_cause) AS stalls, round(sum(ns) / 1e9, 1) AS seconds,
    argMax(worst, ns) AS mainly
FROM
(
    SELECT hostname, fingerprint, count() AS of_cause, sum(duration_ns) AS ns,
        argMax(verdict, duration_ns) AS worst
    FROM lookback.stalls FINAL
    WHERE time > now() - INTERVAL 1 DAY
    GROUP BY hostname, fingerprint
)
GROUP BY hostname
ORDER BY seconds DESC
LIMIT 20;

-- Is it getting better or worse? Each service's stalls, by the hour and by the kind of cause.
SELECT toStartOfHour(time) AS hour, process, cause, count() AS stalls,
    round(max(duration_ns) / 1e6) AS worst_ms
FROM lookback.stalls FINAL
WHERE time > now() - INTERVAL 2 DAY
GROUP BY hour, process, cause
ORDER BY hour, process, cause;

-- Which snapshot shows each cause best, and on which host is it?
SELECT fingerprint, argMax(hostname, duration_ns) AS host, argMax(path, duration_ns) AS snapshot,
    round(max(duration_ns) / 1e6) AS ms
FROM lookback.stalls FINAL
WHERE path != '' AND time > now() - INTERVAL 1 DAY
GROUP BY fingerprint
ORDER BY ms DESC
LIMIT 20;
