# Prometheus alerts for pagedis. They need a redis_exporter that runs vm.lua; see docs/monitoring.md.
groups:
  - name: pagedis
    rules:
      - alert: PagedisSwapFileNearlyFull
        expr: >
          redis_script_values{key="vm_stats_used_pages"}
          / ignoring(key) redis_script_values{key="vm_conf_pages"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The swap file of {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
          description: Raise vm-pages, or delete keys.

      - alert: PagedisSwapFileFull
        expr: redis_script_values{key="vm_state_full"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The swap file of {{ $labels.instance }} is full."
          description: New values stay in RAM, up to maxmemory. Raise vm-pages, or delete keys.

      - alert: PagedisSwapFileFailing
        expr: redis_script_values{key="vm_state_failing"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its swap file."
          description: New values stay in RAM, up to maxmemory. Free disk space, or check the disk.

      - alert: PagedisSwapFileDamaged
        expr: increase(redis_script_values{key="vm_stats_read_errors"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not read a value back."
          description: The server's log names the key. Check the disk, and run pagedis-swap verify.

      - alert: PagedisKeysExceedLimit
        expr: redis_script_values{key="vm_state_keys_exceed_limit"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The keys of {{ $labels.instance }} alone take more than vm-max-memory."
          description: No value stays in RAM, and RAM grows with each new key. Raise vm-max-memory.

      - alert: PagedisSlowSwapReads
        expr: >
          rate(redis_script_values{key="vm_stats_load_wait_usec"}[5m])
          / ignoring(key) rate(redis_script_values{key="vm_stats_waited_loads"}[5m]) / 1e6 > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} wait {{ $value | humanizeDuration }} for a swapped value."
          description: The disk is slow or overloaded. Raise vm-max-memory, or use a faster disk.
