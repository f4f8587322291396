import static com.ibm.mq.constants.CMQC.*;

import com.ibm.mq.*;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Hashtable;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Applications of the base classes. */
class Base extends Scenario {
    public static void main(String[] args) throws Exception {
        run(Base.class, args);
    }

    static MQQueueManager connect(String address) throws MQException {
        Hashtable<String, Object> properties = new Hashtable<>(Map.of(HOST_NAME_PROPERTY, "127.0.0.1", PORT_PROPERTY, port(address), CHANNEL_PROPERTY, "APP.SVRCONN"));
        if (setting("user", null) != null) {
            properties.putAll(Map.of(USER_ID_PROPERTY, setting("user", null), PASSWORD_PROPERTY, setting("password", null), USE_MQCSP_AUTHENTICATION_PROPERTY, true));
        }
        if (setting("ccsid", null) != null) {
            properties.put(CCSID_PROPERTY, Integer.getInteger("ccsid"));
        }
        return new MQQueueManager(setting("qmgr", ""), properties);
    }

    static MQQueueManager connect() throws MQException {
        return connect(setting("address", null));
    }

    static MQMessage message(byte[] body) throws Exception {
        MQMessage m = new MQMessage();
        m.write(body);
        return m;
    }

    static MQMessage message(String text) throws Exception {
        return message(text.getBytes());
    }

    static byte[] body(MQMessage m) throws Exception {
        byte[] body = new byte[m.getDataLength()];
        m.readFully(body);
        return body;
    }

    static MQPutMessageOptions putting(int options) {
        MQPutMessageOptions o = new MQPutMessageOptions();
        o.options = options;
        return o;
    }

    static MQMessage get(MQQueue queue, int options) throws MQException {
        MQGetMessageOptions o = new MQGetMessageOptions();
        o.options = options;
        o.waitInterval = 60_000;
        MQMessage m = new MQMessage();
        queue.get(m, o);
        return m;
    }

    /** As JmsLoad's, but each odd producer uses MQPUT1, and so has neither one target nor an order. */
    static void thirtyProducers() throws Exception {
        Map<String, String> committed = new ConcurrentHashMap<>();
        inParallel(30, producer -> {
            MQQueueManager qmgr = connect();
            MQQueue queue = qmgr.accessQueue("RQ", MQOO_OUTPUT);
            int count = producer < 10 ? 334 : 333;
            for (int n = 0; n < count; n++) {
                if (n % 20 == 0) {
                    qmgr.put("RQ", message("backed out"), putting(MQPMO_SYNCPOINT));
                    qmgr.backout();
                }
                MQMessage m = message(JmsLoad.body(producer, n));
                m.persistence = MQPER_PERSISTENT;
                m.correlationId = String.format("%24d", n).getBytes();
                m.setIntProperty("producer", producer);
                m.setIntProperty("n", n);
                MQPutMessageOptions options = putting(producer % 3 == 0 ? MQPMO_SYNCPOINT : MQPMO_NO_SYNCPOINT);
                if (producer % 2 == 1) {
                    qmgr.put("RQ", m, options);
                } else {
                    queue.put(m, options);
                }
                committed.put(Arrays.toString(m.messageId), producer + "/" + n);
                if (n % 5 == 4) {
                    qmgr.commit();
                }
            }
            qmgr.disconnect(); // which commits the rest
        });
        same(10_000, committed.size(), "messages committed");
        System.out.println("sent");
        System.in.read(); // until the gateway has drained
        for (String target : setting("targets", null).split(",")) {
            readTarget(connect(target), committed);
        }
        same(Map.of(), committed, "messages lost");
    }

    static void readTarget(MQQueueManager target, Map<String, String> committed) throws Exception {
        Map<Integer, Integer> next = new HashMap<>();
        MQQueue queue = target.accessQueue("EVENTS", MQOO_INPUT_SHARED | MQOO_INQUIRE);
        for (int left = queue.getCurrentDepth(); left > 0; left--) {
            MQMessage m = get(queue, MQGMO_SYNCPOINT);
            int producer = m.getIntProperty("producer");
            int n = m.getIntProperty("n");
            same(committed.remove(Arrays.toString(m.messageId)), producer + "/" + n, "the message with this MsgId");
            same(String.format("%24d", n).getBytes(), m.correlationId, "CorrelId");
            same(JmsLoad.body(producer, n), body(m), "body");
            if (producer % 2 == 0) {
                same(next.merge(producer, 1, Integer::sum) - 1, n, "the order on one target");
            }
        }
        target.disconnect();
    }

    /** Puts through the gateway, and looks at what reaches its one target. */
    static void putting() throws Exception {
        MQQueueManager qmgr = connect();
        MQQueue in = connect(setting("target", null)).accessQueue("EVENTS", MQOO_INPUT_SHARED);
        MQQueue out = qmgr.accessQueue("RQ", MQOO_OUTPUT | MQOO_SET_ALL_CONTEXT);
        groups(out, in);
        context(out, in);
        asynchronous(qmgr, out, in);

        MQMessage m = message(new byte[] {(byte) 0xC8, (byte) 0xC9});
        m.characterSet = 500;
        m.format = MQFMT_STRING;
        m.report = MQRO_COD | MQRO_PASS_CORREL_ID;
        m.replyToQueueName = "REPLY.Q";
        qmgr.put("ALIAS", m);
        MQMessage got = get(in, MQGMO_WAIT);
        same(new byte[] {(byte) 0xC8, (byte) 0xC9}, body(got), "an EBCDIC body");
        same(List.of(500, m.report, "REPLY.Q", "WAY.HOME"), List.of(got.characterSet, got.report, got.replyToQueueName.trim(), got.replyToQueueManagerName.trim()), "descriptor");

        qmgr.accessQueue("EVENTS", MQOO_OUTPUT, "T1", null, null).put(message("addressed"));
        same("addressed", new String(body(get(in, MQGMO_WAIT))), "through a queue manager's name");
        refused(2087, "an unknown queue manager", () -> qmgr.accessQueue("EVENTS", MQOO_OUTPUT, "NOWHERE", null, null));
        refused(2027, "a request with no reply queue", () -> {
            MQMessage request = message("?");
            request.messageType = MQMT_REQUEST;
            out.put(request);
        });
        refused(2033, "an empty queue", () -> get(in, MQGMO_NO_WAIT));
        qmgr.disconnect();
    }

    static void groups(MQQueue out, MQQueue in) throws Exception {
        int[] flags = {MQMF_MSG_IN_GROUP, MQMF_MSG_IN_GROUP | MQMF_SEGMENT, MQMF_MSG_IN_GROUP | MQMF_LAST_SEGMENT, MQMF_LAST_MSG_IN_GROUP};
        int[][] places = {{1, 0}, {2, 0}, {2, 4}, {3, 0}};
        MQMessage m = null;
        for (int flag : flags) {
            m = message("part");
            m.messageFlags = flag;
            out.put(m, putting(MQPMO_LOGICAL_ORDER));
        }
        for (int[] place : places) {
            MQMessage got = get(in, MQGMO_WAIT | MQGMO_LOGICAL_ORDER);
            same(place, new int[] {got.messageSequenceNumber, got.offset}, "sequence number and offset");
            same(m.groupId, got.groupId, "group id");
        }
    }

    static void context(MQQueue out, MQQueue in) throws Exception {
        for (int option : new int[] {MQPMO_SET_IDENTITY_CONTEXT, MQPMO_SET_ALL_CONTEXT}) {
            MQMessage m = message("context");
            m.userId = "teller7";
            m.applicationIdData = "branch 12";
            m.putApplicationName = "ledger";
            out.put(m, putting(option));
            MQMessage got = get(in, MQGMO_WAIT);
            same("teller7/branch 12", got.userId.trim() + "/" + got.applicationIdData.trim(), "identity");
            same(option == MQPMO_SET_ALL_CONTEXT, got.putApplicationName.trim().equals("ledger"), "origin");
        }
    }

    static void asynchronous(MQQueueManager qmgr, MQQueue out, MQQueue in) throws Exception {
        MQMessage m = message("quick");
        m.persistence = MQPER_NOT_PERSISTENT; // outside syncpoint, the client puts no other kind asynchronously
        out.put(m, putting(MQPMO_ASYNC_RESPONSE));
        MQMessage request = message("no reply queue");
        request.messageType = MQMT_REQUEST;
        request.persistence = MQPER_NOT_PERSISTENT;
        out.put(request, putting(MQPMO_ASYNC_RESPONSE));
        MQAsyncStatus status = qmgr.getAsyncStatus();
        same(List.of(1, 1, 2027), List.of(status.putSuccessCount, status.putFailureCount, status.reasonCode), "MQSTAT");
        same(m.messageId, get(in, MQGMO_WAIT).messageId, "an asynchronous put's id");
    }

    static void getMarker(MQQueue queue, int id) throws MQException {
        MQMessage marker = new MQMessage();
        marker.messageId = String.format("%24d", id).getBytes();
        MQGetMessageOptions options = new MQGetMessageOptions();
        options.options = MQGMO_SYNCPOINT;
        queue.get(marker, options, 4096);
    }

    /** Makes each call that a channel makes, for comparison with our client. */
    static void channelCalls() throws Exception {
        try (javax.jms.Connection connection = Jms.connect()) { // our client connects and opens as JMS does
            javax.jms.Session session = Jms.plain(connection);
            session.createProducer(session.createQueue("queue://T1/EVENTS"));
        }
        MQQueueManager qmgr = connect();
        qmgr.inquire(new int[] {MQCA_Q_MGR_NAME, MQCA_Q_MGR_IDENTIFIER}, new int[0], new byte[96]);
        MQQueue queue = qmgr.accessQueue("EVENTS", MQOO_OUTPUT | MQOO_INPUT_SHARED | MQOO_INQUIRE | MQOO_FAIL_IF_QUIESCING, "T1", null, null);
        MQQueue second = qmgr.accessQueue("EVENTS", MQOO_INPUT_SHARED, "T1", null, null);
        int[][] puts = {{5, MQPMO_SYNC_RESPONSE}, {100_000, MQPMO_SYNC_RESPONSE}, {5, MQPMO_ASYNC_RESPONSE}};
        for (int i = 0; i < puts.length; i++) {
            MQMessage m = message(new byte[puts[i][0]]);
            m.messageId = String.format("%24d", i).getBytes();
            queue.put(m, putting(MQPMO_SYNCPOINT | MQPMO_FAIL_IF_QUIESCING | puts[i][1]));
        }
        qmgr.getAsyncStatus();
        qmgr.commit();
        for (int i = 0; i < 4; i++) { // on two handles, so that each one's count of deliveries differs from the connection's
            getMarker(i % 2 == 0 ? queue : second, i == 2 ? 2 : 0);
            qmgr.backout();
        }
        refused(2033, "a marker that was never put", () -> getMarker(queue, 9));
        queue.inquire(new int[] {MQIA_CURRENT_Q_DEPTH, MQIA_OPEN_INPUT_COUNT, MQIA_TRIGGER_CONTROL}, new int[3], new byte[0]);
        System.out.println("idle");
        System.in.read(); // until a heartbeat has passed
        queue.close();
        second.close();
        qmgr.disconnect();
    }
}
