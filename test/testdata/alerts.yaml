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
  # Standing by raises no alert while another gateway holds the source, nor does a stop.
  - interval: 1m
    input_series:
      - {series: 'zmqdr_intake_problem{intake="MENDED"}', values: 1x3 0x20}
      - {series: 'zmqdr_intake_problem{intake="REFUSED"}', values: 1x20}
      - {series: 'zmqdr_intake_state{intake="SHARED", qmgr="B", state="standing by"}', values: 1x20}
      - {series: 'zmqdr_intake_holding{intake="SHARED", qmgr="A"}', values: 1x20}
      - {series: 'zmqdr_intake_holding{intake="SHARED", qmgr="B"}', values: 0x20}
      - {series: 'zmqdr_intake_source_depth{intake="SHARED", qmgr="A"}', values: 4000x20}
      - {series: 'zmqdr_intake_source_depth{intake="SHARED", qmgr="B"}', values: 4000x20}
      - {series: 'zmqdr_intake_state{intake="USURPED", qmgr="A", state="standing by"}', values: 1x20}
      - {series: 'zmqdr_intake_holding{intake="USURPED", qmgr="A"}', values: 0x20}
      - {series: 'zmqdr_intake_state{intake="STOPPED", qmgr="A", state="stopped"}', values: 1x20}
      - {series: 'zmqdr_intake_holding{intake="STOPPED", qmgr="A"}', values: 0x20}
    alert_rule_test:
      - alertname: ZmqdrIntakeFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {intake: REFUSED, severity: critical}
            exp_annotations: {summary: "Intake REFUSED cannot drain its source. zmqdr disp gives the cause, and any MQSC to run."}
      - alertname: ZmqdrIntakeNotHeld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {intake: USURPED, severity: warning}
            exp_annotations: {summary: "Intake USURPED stands by, and no gateway holds its source. Its sender may be running."}
      - {alertname: ZmqdrIntakeBehind, eval_time: 9m}
      - alertname: ZmqdrIntakeBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {intake: SHARED, qmgr: A, severity: warning}
            exp_annotations: {summary: "Over 1,000 messages have waited at the source of intake SHARED for 10 minutes."}
