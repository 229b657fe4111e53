# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: Each trainer has its own budget, and chance is no cause
    interval: 1m
    input_series:
      - { series: 'onceseen_forgetting_ratio{instance="a"}', values: 0.05x10 0.25x10 }
      - { series: 'onceseen_forgetting_budget_ratio{instance="a"}', values: 0.1x21 }
      - { series: 'onceseen_forgetting_ratio{instance="lenient"}', values: 0.25x21 }
      - { series: 'onceseen_forgetting_budget_ratio{instance="lenient"}', values: 0.3x21 }
      - { series: 'onceseen_forgetting_ratio{instance="few-photos"}', values: 0.25x21 }
      - { series: 'onceseen_forgetting_margin_ratio{instance="few-photos"}', values: 0.2x21 }
      - { series: 'onceseen_forgetting_budget_ratio{instance="few-photos"}', values: 0.1x21 }
    alert_rule_test:
      - { eval_time: 10m, alertname: OnceseenForgettingOverBudget, exp_alerts: [] }
      - eval_time: 20m
        alertname: OnceseenForgettingOverBudget
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a has forgotten 25%
              runbook: docs/reference/runbook.md#onceseenforgettingoverbudget

  - name: An empty home, or a few small classes, need no measure
    interval: 1m
    input_series:
      - { series: 'onceseen_classes{instance="a"}', values: 0x90 10x90 }
      - { series: 'onceseen_unmeasured_classes{instance="a"}', values: 0x90 10x90 }
      - { series: 'onceseen_classes{instance="b"}', values: 10x180 }
      - { series: 'onceseen_unmeasured_classes{instance="b"}', values: 2x180 }
    alert_rule_test:
      - { eval_time: 80m, alertname: OnceseenForgettingNotMeasured, exp_alerts: [] }
      - eval_time: 170m
        alertname: OnceseenForgettingNotMeasured
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a cannot measure most of its classes
              runbook: docs/reference/runbook.md#onceseenforgettingnotmeasured

  - name: A held update
    interval: 1m
    input_series:
      - { series: 'onceseen_update_held{instance="a"}', values: 0x10 1x10 }
    alert_rule_test:
      - { eval_time: 10m, alertname: OnceseenUpdateHeld, exp_alerts: [] }
      - eval_time: 15m
        alertname: OnceseenUpdateHeld
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a holds an update back
              runbook: docs/reference/runbook.md#onceseenupdateheld

  - name: A batch that is set aside
    interval: 1m
    input_series:
      - { series: 'onceseen_failed_batches{instance="a"}', values: 0x10 2x10 }
    alert_rule_test:
      - { eval_time: 10m, alertname: OnceseenBatchFailed, exp_alerts: [] }
      - eval_time: 15m
        alertname: OnceseenBatchFailed
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a could not learn a batch
              runbook: docs/reference/runbook.md#onceseenbatchfailed

  - name: A restart is no outage for a trainer
    interval: 1m
    input_series:
      - { series: 'up{instance="a", job="onceseen-trainer"}', values: 1 0x2 1x6 0x10 }
      - { series: 'up{instance="b", job="onceseen-edge"}', values: 1 0x2 1x6 0x10 }
    alert_rule_test:
      - { eval_time: 3m, alertname: OnceseenTrainerDown, exp_alerts: [] }
      - eval_time: 20m
        alertname: OnceseenTrainerDown
        exp_alerts:
          - exp_labels: { instance: a, job: onceseen-trainer, severity: critical }
            exp_annotations:
              summary: The trainer a does not answer
              runbook: docs/reference/runbook.md#onceseentrainerdown

  - name: Nor is it for a node
    interval: 1m
    input_series:
      - { series: 'up{instance="a", job="onceseen-trainer"}', values: 1 0x2 1x6 0x10 }
      - { series: 'up{instance="b", job="onceseen-edge"}', values: 1 0x2 1x6 0x10 }
    alert_rule_test:
      - { eval_time: 3m, alertname: OnceseenNodeDown, exp_alerts: [] }
      - eval_time: 20m
        alertname: OnceseenNodeDown
        exp_alerts:
          - exp_labels: { instance: b, job: onceseen-edge, severity: critical }
            exp_annotations:
              summary: The node b does not answer
              runbook: docs/reference/runbook.md#onceseennodedown

  - name: A fault that lasts
    interval: 1m
    input_series:
      - { series: 'onceseen_fault{instance="a", cause="publish"}', values: 0 1x2 0x6 1x10 }
    alert_rule_test:
      - { eval_time: 3m, alertname: OnceseenTrainerFault, exp_alerts: [] }
      - eval_time: 20m
        alertname: OnceseenTrainerFault
        exp_alerts:
          - exp_labels: { instance: a, cause: publish, severity: critical }
            exp_annotations:
              summary: a has a publish fault
              runbook: docs/reference/runbook.md#onceseentrainerfault

  - name: An idle trainer is not stalled
    interval: 1m
    input_series:
      - { series: 'onceseen_last_success_timestamp_seconds{instance="a"}', values: 0+60x30 1800x90 }
      - { series: 'onceseen_last_success_timestamp_seconds{instance="idle"}', values: 0+60x121 }
      - { series: 'onceseen_last_success_timestamp_seconds{instance="never"}', values: _x40 NaN+0x80 }
    alert_rule_test:
      - { eval_time: 80m, alertname: OnceseenTrainerStalled, exp_alerts: [] }
      - eval_time: 110m
        alertname: OnceseenTrainerStalled
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: a has got nothing done for an hour
              runbook: docs/reference/runbook.md#onceseentrainerstalled
          - exp_labels: { instance: never, severity: critical }
            exp_annotations:
              summary: never has got nothing done for an hour
              runbook: docs/reference/runbook.md#onceseentrainerstalled

  - name: A loss shows from the first scrape, for a day
    interval: 1m
    input_series:
      - { series: 'onceseen_last_gap_timestamp_seconds{instance="a"}', values: _x9 600x1500 }
    alert_rule_test:
      - { eval_time: 1470m, alertname: OnceseenRecordsLost, exp_alerts: [] }
      - eval_time: 10m
        alertname: OnceseenRecordsLost
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: Images expired before a read them
              runbook: docs/reference/runbook.md#onceseenrecordslost

  - name: Pinned nodes, nodes that keep up and those of other trainers are not behind
    interval: 1m
    input_series:
      - { series: 'onceseen_model_version{instance="trainer"}', values: 10+1x30 }
      - { series: 'onceseen_trainer_info{instance="trainer", home="h"}', values: 1x30 }
      - { series: 'onceseen_model_version{instance="other-trainer"}', values: 2x30 }
      - { series: 'onceseen_trainer_info{instance="other-trainer", home="other"}', values: 1x30 }
      - { series: 'onceseen_model_version{instance="stuck"}', values: 10x30 }
      - { series: 'onceseen_node_info{instance="stuck", home="h"}', values: 1x30 }
      - { series: 'onceseen_model_pinned{instance="stuck"}', values: 0x30 }
      - { series: 'onceseen_model_version{instance="empty"}', values: 0x30 }
      - { series: 'onceseen_node_info{instance="empty", home=""}', values: 1x30 }
      - { series: 'onceseen_model_pinned{instance="empty"}', values: 0x30 }
      - { series: 'onceseen_model_version{instance="keeping-up"}', values: 9+1x30 }
      - { series: 'onceseen_node_info{instance="keeping-up", home="h"}', values: 1x30 }
      - { series: 'onceseen_model_pinned{instance="keeping-up"}', values: 0x30 }
      - { series: 'onceseen_model_version{instance="pinned"}', values: 3x30 }
      - { series: 'onceseen_node_info{instance="pinned", home="h"}', values: 1x30 }
      - { series: 'onceseen_model_pinned{instance="pinned"}', values: 1x30 }
      - { series: 'onceseen_model_version{instance="elsewhere"}', values: 2x30 }
      - { series: 'onceseen_node_info{instance="elsewhere", home="other"}', values: 1x30 }
      - { series: 'onceseen_model_pinned{instance="elsewhere"}', values: 0x30 }
    alert_rule_test:
      - { eval_time: 8m, alertname: OnceseenNodeBehind, exp_alerts: [] }
      - eval_time: 25m
        alertname: OnceseenNodeBehind
        exp_alerts:
          - exp_labels: { instance: stuck, home: h, severity: warning }
            exp_annotations:
              summary: stuck still serves version 10
              runbook: docs/reference/runbook.md#onceseennodebehind
          - exp_labels: { instance: empty, severity: warning }
            exp_annotations:
              summary: empty still serves version 0
              runbook: docs/reference/runbook.md#onceseennodebehind

  - name: A store that stays away
    interval: 1m
    input_series:
      - { series: 'onceseen_model_sync_failing{instance="a"}', values: 1x5 0x4 1x20 }
    alert_rule_test:
      - { eval_time: 5m, alertname: OnceseenNodeCannotSync, exp_alerts: [] }
      - eval_time: 25m
        alertname: OnceseenNodeCannotSync
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a cannot take what its store offers
              runbook: docs/reference/runbook.md#onceseennodecannotsync

  - name: A lost GPU
    interval: 1m
    input_series:
      - { series: 'onceseen_model_cpu_fallback{instance="a"}', values: 0x10 1x10 }
    alert_rule_test:
      - { eval_time: 10m, alertname: OnceseenNodeOnCpu, exp_alerts: [] }
      - eval_time: 20m
        alertname: OnceseenNodeOnCpu
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a has fallen back from its GPU to the CPU
              runbook: docs/reference/runbook.md#onceseennodeoncpu

  - name: A jump, and not a steady share or a handful of images
    interval: 1m
    input_series:
      - { series: 'onceseen_predictions_total{instance="a", verdict="known"}', values: 0+19x120 2290+10x60 }
      - { series: 'onceseen_predictions_total{instance="a", verdict="unknown"}', values: 0+1x120 130+10x60 }
      - { series: 'onceseen_predictions_total{instance="always-high", verdict="known"}', values: 0+10x181 }
      - { series: 'onceseen_predictions_total{instance="always-high", verdict="unknown"}', values: 0+10x181 }
      - { series: 'onceseen_predictions_total{instance="quiet", verdict="known"}', values: 0+1x120 120x60 }
      - { series: 'onceseen_predictions_total{instance="quiet", verdict="unknown"}', values: 0x120 1+1x60 }
    alert_rule_test:
      - { eval_time: 120m, alertname: OnceseenUnknownsJumped, exp_alerts: [] }
      - eval_time: 165m
        alertname: OnceseenUnknownsJumped
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a calls 50% of what it sees unknown
              runbook: docs/reference/runbook.md#onceseenunknownsjumped

  - name: Rejects well over the node's own budget, and not on a handful of parts
    interval: 1m
    input_series:
      - { series: 'onceseen_inspected_parts_total{instance="a", verdict="good"}', values: 0+19x60 1155+15x60 }
      - { series: 'onceseen_inspected_parts_total{instance="a", verdict="flawed"}', values: 0+1x60 65+5x60 }
      - { series: 'onceseen_model_reject_budget_ratio{instance="a"}', values: 0.05x121 }
      - { series: 'onceseen_inspected_parts_total{instance="strict", verdict="good"}', values: 0+15x121 }
      - { series: 'onceseen_inspected_parts_total{instance="strict", verdict="flawed"}', values: 0+5x121 }
      - { series: 'onceseen_model_reject_budget_ratio{instance="strict"}', values: 0.2x121 }
      - { series: 'onceseen_inspected_parts_total{instance="quiet", verdict="flawed"}', values: 0+1x121 }
      - { series: 'onceseen_model_reject_budget_ratio{instance="quiet"}', values: 0.05x121 }
    alert_rule_test:
      - { eval_time: 60m, alertname: OnceseenRejectRateHigh, exp_alerts: [] }
      - eval_time: 110m
        alertname: OnceseenRejectRateHigh
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: a rejects 25% of its parts
              runbook: docs/reference/runbook.md#onceseenrejectratehigh

  - name: Live accuracy falls over a model's nodes and versions together
    interval: 5m
    input_series:
      - { series: 'onceseen_feedback_total{instance="a", model="fruit", home="h", version="1", outcome="right"}', values: 0+9x144 }
      - { series: 'onceseen_feedback_total{instance="a", model="fruit", home="h", version="1", outcome="wrong"}', values: 0+1x144 }
      - { series: 'onceseen_feedback_total{instance="b", model="fruit", home="h", version="2", outcome="right"}', values: _x144 0+6x100 }
      - { series: 'onceseen_feedback_total{instance="b", model="fruit", home="h", version="2", outcome="wrong"}', values: _x144 0+4x100 }
    alert_rule_test:
      - { eval_time: 12h, alertname: OnceseenLiveAccuracyFell, exp_alerts: [] }
      - eval_time: 19h
        alertname: OnceseenLiveAccuracyFell
        exp_alerts:
          - exp_labels: { model: fruit, home: h, severity: warning }
            exp_annotations:
              summary: fruit is right in only 60% of its answers
              runbook: docs/reference/runbook.md#onceseenliveaccuracyfell

  - name: One camera is moved, one blurs, one goes dark, one freezes and one stays well
    interval: 5m
    input_series:
      - { series: 'onceseen_camera_pictures_total{camera="moved", kind="known"}', values: 0+19x60 1150+10x60 }
      - { series: 'onceseen_camera_pictures_total{camera="moved", kind="unknown"}', values: 0+1x60 70+10x60 }
      - { series: 'onceseen_camera_pictures_total{camera="blurred", kind="known"}', values: 0+20x121 }
      - { series: 'onceseen_camera_sharpness_total{camera="blurred"}', values: 0+4x60 241+1x60 }
      - { series: 'onceseen_camera_pictures_total{camera="dark", kind="known"}', values: 0+20x60 1200x60 }
      - { series: 'onceseen_camera_pictures_total{camera="dark", kind="dark"}', values: 0x60 20+20x60 }
      - { series: 'onceseen_camera_sharpness_total{camera="dark"}', values: 0+4x60 240x60 }
      - { series: 'onceseen_camera_frozen_seconds{camera="frozen"}', values: 0x60 300+300x60 }
      - { series: 'onceseen_camera_pictures_total{camera="well", kind="known"}', values: 0+15x121 }
      - { series: 'onceseen_camera_pictures_total{camera="well", kind="unknown"}', values: 0+5x121 }
      - { series: 'onceseen_camera_sharpness_total{camera="well"}', values: 0+1x121 }
    alert_rule_test:
      - { eval_time: 5h, alertname: OnceseenCameraDrifted, exp_alerts: [] }
      - { eval_time: 5h, alertname: OnceseenCameraDark, exp_alerts: [] }
      - { eval_time: 5h, alertname: OnceseenCameraFrozen, exp_alerts: [] }
      - eval_time: 7h
        alertname: OnceseenCameraDrifted
        exp_alerts:
          - exp_labels: { camera: moved, severity: warning }
            exp_annotations:
              summary: The pictures from moved have changed
              runbook: docs/reference/runbook.md#onceseencameradrifted
          - exp_labels: { camera: blurred, severity: warning }
            exp_annotations:
              summary: The pictures from blurred have changed
              runbook: docs/reference/runbook.md#onceseencameradrifted
      - eval_time: 7h
        alertname: OnceseenCameraDark
        exp_alerts:
          - exp_labels: { camera: dark, severity: warning }
            exp_annotations:
              summary: dark has gone dark
              runbook: docs/reference/runbook.md#onceseencameradark
      - eval_time: 7h
        alertname: OnceseenCameraFrozen
        exp_alerts:
          - exp_labels: { camera: frozen, severity: warning }
            exp_annotations:
              summary: The picture from frozen has stopped
              runbook: docs/reference/runbook.md#onceseencamerafrozen

  - name: Several models in one trainer and one node are each compared with their own
    interval: 1m
    input_series:
      - { series: 'onceseen_model_version{instance="t", model="fruit"}', values: 3x20 }
      - { series: 'onceseen_model_version{instance="t", model="bread"}', values: 9x20 }
      - { series: 'onceseen_trainer_info{instance="t", model="fruit", home="f"}', values: 1x20 }
      - { series: 'onceseen_trainer_info{instance="t", model="bread", home="b"}', values: 1x20 }
      - { series: 'onceseen_model_version{instance="n", model="fruit"}', values: 3x20 }
      - { series: 'onceseen_model_version{instance="n", model="bread"}', values: 8x20 }
      - { series: 'onceseen_node_info{instance="n", model="fruit", home="f"}', values: 1x20 }
      - { series: 'onceseen_node_info{instance="n", model="bread", home="b"}', values: 1x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: OnceseenNodeBehind
        exp_alerts:
          - exp_labels: { instance: n, model: bread, home: b, severity: warning }
            exp_annotations:
              summary: n still serves version 8
              runbook: docs/reference/runbook.md#onceseennodebehind
