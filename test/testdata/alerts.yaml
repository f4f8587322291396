# For promtool test rules. An adoption or a rollout that ends in time raises no alert.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'zmqdr_pool_silent_stores{pool="ADOPTED"}', values: 1 1 0x20}
      - {series: 'zmqdr_pool_silent_stores{pool="STUCK"}', values: 1x20}
      - {series: 'zmqdr_pool_members_differ{pool="ROLLED"}', values: 1x10 0x10}
      - {series: 'zmqdr_pool_members_differ{pool="STUCK"}', values: 1x20}
    alert_rule_test:
      - {alertname: ZmqdrStoreSilent, eval_time: 1m}
      - alertname: ZmqdrStoreSilent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {pool: STUCK, severity: critical}
            exp_annotations: {summary: "A store of pool STUCK does not answer, and has not been adopted. zmqdr disp names it."}
      - {alertname: ZmqdrMembersDiffer, eval_time: 10m}
      - alertname: ZmqdrMembersDiffer
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pool: STUCK, severity: warning}
            exp_annotations: {summary: "The members of pool STUCK differ in version, routing file, key or lease. zmqdr disp shows how."}
