# docs/reference/runbook.md has a section for each alert, and alerts.test.yml its cases.
groups:
  - name: onceseen
    rules:
      # A node is compared with its own trainer, so one Prometheus can watch several.
      - record: onceseen:trainer_version
        expr: max by (home) (onceseen_model_version * on (job, instance, model) group_left (home) onceseen_trainer_info)
      - record: onceseen:node_version
        expr: onceseen_model_version * on (job, instance, model) group_left (home) onceseen_node_info

      - alert: OnceseenForgettingOverBudget
        # The margin is what chance could explain. An older trainer has none.
        expr: >-
          onceseen_forgetting_ratio > onceseen_forgetting_budget_ratio
          + (onceseen_forgetting_margin_ratio or 0 * onceseen_forgetting_budget_ratio)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has forgotten {{ $value | humanizePercentage }}"
          runbook: docs/reference/runbook.md#onceseenforgettingoverbudget

      - alert: OnceseenForgettingNotMeasured
        expr: onceseen_unmeasured_classes > onceseen_classes / 2
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot measure most of its classes"
          runbook: docs/reference/runbook.md#onceseenforgettingnotmeasured

      - alert: OnceseenUpdateHeld
        expr: onceseen_update_held == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} holds an update back"
          runbook: docs/reference/runbook.md#onceseenupdateheld

      - alert: OnceseenBatchFailed
        expr: onceseen_failed_batches > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not learn a batch"
          runbook: docs/reference/runbook.md#onceseenbatchfailed

      - alert: OnceseenTrainerDown
        expr: up{job="onceseen-trainer"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The trainer {{ $labels.instance }} does not answer"
          runbook: docs/reference/runbook.md#onceseentrainerdown

      - alert: OnceseenTrainerFault
        expr: onceseen_fault == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a {{ $labels.cause }} fault"
          runbook: docs/reference/runbook.md#onceseentrainerfault

      # Raise the hour above your longest batch, and above the period of a scheduled run.
      - alert: OnceseenTrainerStalled
        # It is NaN, and so unequal to itself, until the first success.
        expr: |
          time() - onceseen_last_success_timestamp_seconds > 3600
          or onceseen_last_success_timestamp_seconds != onceseen_last_success_timestamp_seconds
            and onceseen_last_success_timestamp_seconds offset 1h
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has got nothing done for an hour"
          runbook: docs/reference/runbook.md#onceseentrainerstalled

      # increase() would miss the usual case: a loss that is found on starting after days away.
      - alert: OnceseenRecordsLost
        expr: time() - onceseen_last_gap_timestamp_seconds < 86400
        labels: { severity: critical }
        annotations:
          summary: "Images expired before {{ $labels.instance }} read them"
          runbook: docs/reference/runbook.md#onceseenrecordslost

      - alert: OnceseenNodeDown
        expr: up{job="onceseen-edge"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The node {{ $labels.instance }} does not answer"
          runbook: docs/reference/runbook.md#onceseennodedown

      # While batches keep coming, a healthy node is often one version behind the newest.
      - alert: OnceseenNodeBehind
        expr: |
          (
            onceseen:node_version < on (home) group_left () (onceseen:trainer_version offset 5m)
            or (onceseen:node_version unless on (home) max_over_time(onceseen:trainer_version[1d]))
              and on () (onceseen:trainer_version offset 5m > 0)
          )
          unless on (job, instance, model) onceseen_model_pinned == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still serves version {{ $value }}"
          runbook: docs/reference/runbook.md#onceseennodebehind

      - alert: OnceseenNodeCannotSync
        expr: onceseen_model_sync_failing == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot take what its store offers"
          runbook: docs/reference/runbook.md#onceseennodecannotsync

      - alert: OnceseenNodeOnCpu
        expr: onceseen_model_cpu_fallback == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has fallen back from its GPU to the CPU"
          runbook: docs/reference/runbook.md#onceseennodeoncpu

      # Twenty points above the day before, on at least 50 images.
      - alert: OnceseenUnknownsJumped
        expr: |
          sum without (verdict) (increase(onceseen_predictions_total{verdict="unknown"}[30m]))
            / (sum without (verdict) (increase(onceseen_predictions_total[30m])) >= 50)
          > 0.2 +
          sum without (verdict) (increase(onceseen_predictions_total{verdict="unknown"}[1d] offset 1h))
            / sum without (verdict) (increase(onceseen_predictions_total[1d] offset 1h))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} calls {{ $value | humanizePercentage }} of what it sees unknown"
          runbook: docs/reference/runbook.md#onceseenunknownsjumped

      # Twice the budget and five points, on at least 50 parts.
      - alert: OnceseenRejectRateHigh
        expr: |
          sum without (verdict) (increase(onceseen_inspected_parts_total{verdict="flawed"}[30m]))
            / (sum without (verdict) (increase(onceseen_inspected_parts_total[30m])) >= 50)
          > 2 * onceseen_model_reject_budget_ratio + 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its parts"
          runbook: docs/reference/runbook.md#onceseenrejectratehigh

      # Ten points below the week before, on at least 100 answers. By home, since a node may get few.
      - alert: OnceseenLiveAccuracyFell
        expr: |
          sum by (model, home) (increase(onceseen_feedback_total{outcome="right"}[6h]))
            / (sum by (model, home) (increase(onceseen_feedback_total[6h])) >= 100)
          < -0.1 +
          sum by (model, home) (increase(onceseen_feedback_total{outcome="right"}[7d] offset 6h))
            / (sum by (model, home) (increase(onceseen_feedback_total[7d] offset 6h)) >= 100)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} is right in only {{ $value | humanizePercentage }} of its answers"
          runbook: docs/reference/runbook.md#onceseenliveaccuracyfell

      # Against the camera's own week: twenty points more unknowns, or a third less sharp.
      - alert: OnceseenCameraDrifted
        expr: |
          (
            sum without (kind) (increase(onceseen_camera_pictures_total{kind="unknown"}[2h]))
              / sum without (kind) (increase(onceseen_camera_pictures_total{kind!="dark"}[2h]))
            > 0.2 +
            sum without (kind) (increase(onceseen_camera_pictures_total{kind="unknown"}[7d] offset 2h))
              / sum without (kind) (increase(onceseen_camera_pictures_total{kind!="dark"}[7d] offset 2h))
            or
            increase(onceseen_camera_sharpness_total[2h])
              / sum without (kind) (increase(onceseen_camera_pictures_total{kind!="dark"}[2h]))
            < 0.67 *
            increase(onceseen_camera_sharpness_total[7d] offset 2h)
              / sum without (kind) (increase(onceseen_camera_pictures_total{kind!="dark"}[7d] offset 2h))
          )
          and sum without (kind) (increase(onceseen_camera_pictures_total{kind!="dark"}[2h])) >= 50
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The pictures from {{ $labels.camera }} have changed"
          runbook: docs/reference/runbook.md#onceseencameradrifted

      # Unless it was dark at this time yesterday too, as a shop is at night.
      - alert: OnceseenCameraDark
        expr: |
          sum without (kind) (increase(onceseen_camera_pictures_total{kind="dark"}[15m]))
            / (sum without (kind) (increase(onceseen_camera_pictures_total[15m])) >= 5) > 0.9
          unless
          sum without (kind) (increase(onceseen_camera_pictures_total{kind="dark"}[1h] offset 1410m))
            / sum without (kind) (increase(onceseen_camera_pictures_total[1h] offset 1410m)) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.camera }} has gone dark"
          runbook: docs/reference/runbook.md#onceseencameradark

      - alert: OnceseenCameraFrozen
        expr: onceseen_camera_frozen_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: "The picture from {{ $labels.camera }} has stopped"
          runbook: docs/reference/runbook.md#onceseencamerafrozen
