global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: deftstream
    # Each replica of the service has an address of its own.
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464}
      - {names: [serve], type: A, port: 8720}
