# yaml-language-server: $schema=../schema.json

# Two targets nearby share the load 2 to 1. The far site is used only when both are unavailable.
routed_queues:
  PAYMENTS:
    bind: commit
    swing_after: 30s
    routes:
      - {xmitq: NEAR1, remote_queue: PAYMENTS.IN, remote_qmgr: NEAR1, priority: 1, weight: 2}
      - {xmitq: NEAR2, remote_queue: PAYMENTS.IN, remote_qmgr: NEAR2, priority: 1, weight: 1}
      - {xmitq: FAR, remote_queue: PAYMENTS.IN, remote_qmgr: FAR}

remote_queues:
  AUDIT: {xmitq: FAR, remote_queue: AUDIT, remote_qmgr: FAR, persistent: true}

xmitqs:
  NEAR1:
    channel: {svrconn: APP.SVRCONN, conname: "near1.example:1414", watch_remote: true}
  NEAR2:
    channel: {svrconn: APP.SVRCONN, conname: "near2.example:1414", watch_remote: true}
  FAR:
    channel: {svrconn: APP.SVRCONN, conname: "far.example:1414", compression: zlibfast, tls: {}}

# Every other name, reply queues included, is opened here.
home:
  channel: {svrconn: APP.SVRCONN, conname: "home.example:1414"}
