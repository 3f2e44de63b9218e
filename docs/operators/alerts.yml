# Alert rules for Prometheus. Name this file under `rule_files`, and call the scrape job `previewer`.
groups:
  - name: previewer
    rules:
      - alert: PreviewerDown
        expr: up{job="previewer"} == 0
        for: 5m
        annotations:
          summary: The server does not answer. See `journalctl -u previewer`.
      - alert: PreviewerNodeDown
        expr: previewer_node_up == 0
        for: 5m
        annotations:
          summary: No node answers. Run `previewer doctor`.
      - alert: PreviewerDamagedRecord
        expr: previewer_damaged_records > 0
        annotations:
          summary: The node cannot read a machine's or a checkpoint's record. Run `previewer doctor`.
      - alert: PreviewerDiskLow
        expr: previewer_node_free_disk_bytes < 5 * 2^30
        for: 10m
        annotations:
          summary: Machines have under 5 GiB of disk left. Remove previews or checkpoints.
      - alert: PreviewerBehindGitHub
        expr: previewer_unhandled_deliveries > 0 or previewer_stale_reports > 0
        for: 30m
        annotations:
          summary: Webhooks or comments have waited half an hour. Run `previewer doctor`.
      - alert: PreviewerOrphans
        expr: previewer_orphans > 0
        for: 30m
        annotations:
          summary: Some machines or snapshots have no record. Run `previewer orphans`.
      - alert: PreviewerCertificateMissing
        expr: previewer_previews_without_certificate > 0
        for: 15m
        annotations:
          summary: Some previews' links do not open. Run `previewer doctor`.
      - alert: PreviewerDumpStale
        expr: previewer_stale_dumps > 0
        for: 15m
        annotations:
          summary: A dump could not be masked or read. Run `previewer dump ls`.
      - alert: PreviewerBackupOld
        expr: >-
          previewer_backup_age_seconds > 2 * 86400
          or (previewer_node_up unless previewer_backup_age_seconds)
        for: 1d
        annotations:
          summary: There is no recent backup. See `journalctl -u previewer-backup`.
      - alert: PreviewerBackupNotWhole
        expr: previewer_backup_whole == 0
        annotations:
          summary: The last backup lacks something. See `journalctl -u previewer-backup`.
