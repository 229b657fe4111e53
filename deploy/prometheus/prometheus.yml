global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs: [{ targets: ["alertmanager:9093"] }]

# The rules and the dashboards know these two job names.
scrape_configs:
  - job_name: onceseen-trainer
    authorization: { credentials_file: /run/onceseen-token }
    static_configs: [{ targets: ["trainer:8001"] }]
  - job_name: onceseen-edge
    authorization: { credentials_file: /run/onceseen-token }
    file_sd_configs: [{ files: [nodes.yml] }]
