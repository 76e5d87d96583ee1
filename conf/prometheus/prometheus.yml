# Scrapes `xrayctl metrics`. Add both sections to your own configuration.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: xrayd
    scrape_interval: 15s
    static_configs:
      # One for each host.
      - targets: ["127.0.0.1:9479"]
