route:
  receiver: operator
  group_by: [alertname]
  repeat_interval: 12h

receivers:
  # As it stands, alerts show only in Grafana and on Alertmanager's page. Fill in one of these.
  - name: operator
    # email_configs:
    #   - to: you@example.com
    #     from: onceseen@example.com
    #     smarthost: mail.example.com:587
    #     auth_username: onceseen@example.com
    #     auth_password_file: /etc/alertmanager/password
    # webhook_configs:
    #   - url: https://chat.example.com/hook

inhibit_rules:
  - source_matchers: [alertname = OnceseenTrainerFault]
    target_matchers: [alertname = OnceseenTrainerStalled]
    equal: [instance]
  - source_matchers: [alertname = OnceseenNodeCannotSync]
    target_matchers: [alertname = OnceseenNodeBehind]
    equal: [instance]
