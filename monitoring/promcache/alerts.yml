# Alert rules for gormcache. Add this file to rule_files in prometheus.yml.
# Each ratio has a floor in events a second, so that a quiet table pages nobody.
groups:
  - name: gormcache
    rules:
      - alert: GormcacheLowHitRatio
        expr: |
          sum by (job, table) (rate(gormcache_reads_total{result!="miss"}[5m]))
            / sum by (job, table) (rate(gormcache_reads_total[5m])) < 0.9
          and sum by (job, table) (rate(gormcache_reads_total[5m])) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The hit ratio of {{ $labels.table }} is {{ $value | humanizePercentage }}."
          description: "Look for table-wide invalidations, a short ttl or a full memory tier."

      # A table with no history counts as having had no loads.
      - alert: GormcacheLoadSpike
        expr: |
          sum by (job, table) (rate(gormcache_loads_total[2m])) > 20
          unless sum by (job, table) (rate(gormcache_loads_total[2m]))
            <= 3 * sum by (job, table) (rate(gormcache_loads_total[1h] offset 10m))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Loads of {{ $labels.table }} have more than tripled."
          description: "Avalanche: many entries expired or were dropped together. Raise jitter, or warm in paced batches."

      - alert: GormcachePenetration
        expr: |
          (
              sum by (job, table) (rate(gormcache_reads_total{result=~"null|bloom|range"}[2m]))
            + sum by (job, table) (rate(gormcache_not_found_misses_total[2m]))
            > 10
          ) / sum by (job, table) (rate(gormcache_reads_total[2m])) > 0.25
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reads of {{ $labels.table }} ask for rows that do not exist."
          description: "Penetration: find the caller. If loads rise too, tag the model with bloom or range."

      - alert: GormcacheBreakdown
        expr: |
          sum by (job, table) (rate(gormcache_coalesced_misses_total[2m])) > 10
          and sum by (job, table) (rate(gormcache_coalesced_misses_total[2m]))
            > 0.02 * sum by (job, table) (rate(gormcache_reads_total[2m]))
          and sum by (job, table) (rate(gormcache_coalesced_misses_total[2m]))
            > 0.75 * sum by (job, table) (rate(gormcache_reads_total{result="miss"}[2m]))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Callers pile up behind hot keys of {{ $labels.table }}."
          description: "Breakdown: a hot entry keeps being dropped. The live page names the key."

      - alert: GormcacheRedisDown
        expr: sum by (job, instance) (gormcache_redis_state{state=~"down|degraded|recovering"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis."
          description: "Its reads go to the database through the limiter. Restore Redis; the cache recovers by itself."

      - alert: GormcacheShedding
        expr: sum by (job, table) (rate(gormcache_shed_reads_total[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Reads of {{ $labels.table }} are being shed."
          description: "Misses exceed LoadsPerSecond or MaxQueued. Find their cause; raise the limit if the database has room."

      - alert: GormcacheAuditMismatch
        expr: sum by (job, table) (increase(gormcache_audit_mismatches_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Cached rows of {{ $labels.table }} differed from the database."
          description: "Something writes this table without the plugin. Have it invalidate what it writes."
