apiVersion: 1
providers:
  - {name: deftstream, type: file, options: {path: /etc/grafana/dashboards}}
