# yaml-language-server: $schema=../schema.json

# Applications put to RQB1. Each handle gets the available route with the lowest depth.
routed_queues:
  RQB1:
    description: Data events to remote systems
    routes:
      - {xmitq: LNXBQ1, remote_queue: EVENTS, remote_qmgr: LNXMGR1}
      - {xmitq: LNXBQ2, remote_queue: EVENTS, remote_qmgr: LNXMGR2}

# One for each target. Each needs the queue ZMQDR.SYNC, which makes delivery exactly once.
xmitqs:
  LNXBQ1:
    channel:
      svrconn: APP.SVRCONN
      conname: lnx1.example(1414),lnx1b.example(1414)
  LNXBQ2:
    max_depth: 250000
    channel:
      svrconn: APP.SVRCONN
      conname: lnx2.example(1414)
