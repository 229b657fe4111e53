apiVersion: 1
providers:
  - name: Onceseen
    type: file
    options: { path: /etc/onceseen/dashboards }
