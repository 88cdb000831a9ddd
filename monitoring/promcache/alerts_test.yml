# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a low hit ratio fires, but not on a quiet or a healthy table
    interval: 1m
    input_series:
      - series: 'gormcache_reads_total{job="shop",table="products",result="memory"}'
        values: '0+4800x20'
      - series: 'gormcache_reads_total{job="shop",table="products",result="miss"}'
        values: '0+1200x20'
      - series: 'gormcache_reads_total{job="shop",table="quiet",result="memory"}'
        values: '0+10x20'
      - series: 'gormcache_reads_total{job="shop",table="quiet",result="miss"}'
        values: '0+60x20'
      - series: 'gormcache_reads_total{job="shop",table="healthy",result="memory"}'
        values: '0+5700x20'
      - series: 'gormcache_reads_total{job="shop",table="healthy",result="miss"}'
        values: '0+300x20'
    alert_rule_test:
      - {alertname: GormcacheLowHitRatio, eval_time: 5m}
      - alertname: GormcacheLowHitRatio
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, table: products, severity: warning}
            exp_annotations:
              summary: "The hit ratio of products is 80%."
              description: "Look for table-wide invalidations, a short ttl or a full memory tier."

  - name: a spike of loads fires, but not a steady or a small load
    interval: 1m
    input_series:
      - series: 'gormcache_loads_total{job="shop",table="products"}'
        values: '0+600x70 48000+6000x10'
      - series: 'gormcache_loads_total{job="shop",table="steady"}'
        values: '0+6000x81'
      - series: 'gormcache_loads_total{job="shop",table="small"}'
        values: '0+6x70 480+60x10'
    alert_rule_test:
      - {alertname: GormcacheLoadSpike, eval_time: 70m}
      - alertname: GormcacheLoadSpike
        eval_time: 76m
        exp_alerts:
          - exp_labels: {job: shop, table: products, severity: warning}
            exp_annotations:
              summary: "Loads of products have more than tripled."
              description: "Avalanche: many entries expired or were dropped together. Raise jitter, or warm in paced batches."

  - name: missing rows fire whether or not a filter stops them
    interval: 1m
    input_series:
      - series: 'gormcache_reads_total{job="shop",table="products",result="memory"}'
        values: '0+6000x10'
      - series: 'gormcache_reads_total{job="shop",table="products",result="bloom"}'
        values: '0+3000x10'
      - series: 'gormcache_reads_total{job="shop",table="products",result="miss"}'
        values: '0+3000x10'
      - series: 'gormcache_not_found_misses_total{job="shop",table="products"}'
        values: '0+3000x10'
      - series: 'gormcache_reads_total{job="shop",table="healthy",result="memory"}'
        values: '0+60000x10'
      - series: 'gormcache_reads_total{job="shop",table="healthy",result="null"}'
        values: '0+3000x10'
      - series: 'gormcache_not_found_misses_total{job="shop",table="healthy"}'
        values: '0+0x10'
      - series: 'gormcache_reads_total{job="shop",table="quiet",result="null"}'
        values: '0+60x10'
      - series: 'gormcache_not_found_misses_total{job="shop",table="quiet"}'
        values: '0+0x10'
    alert_rule_test:
      - {alertname: GormcachePenetration, eval_time: 1m}
      - alertname: GormcachePenetration
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: shop, table: products, severity: warning}
            exp_annotations:
              summary: "50% of the reads of products ask for rows that do not exist."
              description: "Penetration: find the caller. If loads rise too, tag the model with bloom or range."

  - name: a pile-up fires, but not misses of many keys or a few among many hits
    interval: 1m
    input_series:
      - series: 'gormcache_reads_total{job="shop",table="products",result="memory"}'
        values: '0+54000x10'
      - series: 'gormcache_reads_total{job="shop",table="products",result="miss"}'
        values: '0+6000x10'
      - series: 'gormcache_coalesced_misses_total{job="shop",table="products"}'
        values: '0+5900x10'
      - series: 'gormcache_reads_total{job="shop",table="cold",result="miss"}'
        values: '0+6000x10'
      - series: 'gormcache_coalesced_misses_total{job="shop",table="cold"}'
        values: '0+1200x10'
      - series: 'gormcache_reads_total{job="shop",table="busy",result="memory"}'
        values: '0+6000000x10'
      - series: 'gormcache_reads_total{job="shop",table="busy",result="miss"}'
        values: '0+6000x10'
      - series: 'gormcache_coalesced_misses_total{job="shop",table="busy"}'
        values: '0+5900x10'
    alert_rule_test:
      - {alertname: GormcacheBreakdown, eval_time: 1m}
      - alertname: GormcacheBreakdown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: shop, table: products, severity: warning}
            exp_annotations:
              summary: "Callers pile up behind hot keys of products."
              description: "Breakdown: a hot entry keeps being dropped. The live page names the key."

  - name: an outage fires until recovery ends, and SingleProcess never does
    interval: 1m
    input_series:
      - series: 'gormcache_redis_state{job="shop",instance="a",state="down"}'
        values: '0 0 1 1 0 0'
      - series: 'gormcache_redis_state{job="shop",instance="a",state="recovering"}'
        values: '0 0 0 0 1 0'
      - series: 'gormcache_redis_state{job="shop",instance="b",state="none"}'
        values: '1+0x5'
    alert_rule_test:
      - {alertname: GormcacheRedisDown, eval_time: 2m}
      - alertname: GormcacheRedisDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: shop, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot use Redis."
              description: "Its reads go to the database through the limiter. Restore Redis; the cache recovers by itself."
      - {alertname: GormcacheRedisDown, eval_time: 5m}

  - name: lasting shedding fires, but not one burst
    interval: 1m
    input_series:
      - series: 'gormcache_shed_reads_total{job="shop",table="products"}'
        values: '0 0 0+60x10'
      - series: 'gormcache_shed_reads_total{job="shop",table="burst"}'
        values: '0 0 0 0 0 50+0x7'
    alert_rule_test:
      - {alertname: GormcacheShedding, eval_time: 3m}
      - alertname: GormcacheShedding
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: shop, table: products, severity: critical}
            exp_annotations:
              summary: "Reads of products are being shed."
              description: "Misses exceed LoadsPerSecond or MaxQueued. Find their cause; raise the limit if the database has room."

  - name: one audit mismatch fires
    interval: 1m
    input_series:
      - series: 'gormcache_audit_mismatches_total{job="shop",table="products"}'
        values: '0 0 0 1+0x20'
    alert_rule_test:
      - {alertname: GormcacheAuditMismatch, eval_time: 2m}
      - alertname: GormcacheAuditMismatch
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: shop, table: products, severity: critical}
            exp_annotations:
              summary: "Cached rows of products differed from the database."
              description: "Something writes this table without the plugin. Have it invalidate what it writes."
      - {alertname: GormcacheAuditMismatch, eval_time: 20m}
