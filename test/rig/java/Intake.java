import static com.ibm.mq.constants.CMQC.*;

import com.ibm.mq.*;
import com.ibm.mq.headers.*;
import java.util.ArrayList;
import java.util.List;

/** Stands for a source's applications and its queue manager, with IBM's own header classes. */
class Intake extends Base {
    public static void main(String[] args) throws Exception {
        run(Intake.class, args);
    }

    /** How a queue manager writes its headers, and the character set of its applications' text. */
    record Platform(int encoding, int ccsid, int textCCSID) {}

    static final String TEXT = "Grüße [1] ¬ Zoë!";

    enum Shape { PLAIN, PROPERTIES, GROUP, SEGMENT_WITH_PROPERTIES, LIST, LIST_WITH_RECORDS }

    static byte[] id(Object... parts) {
        return String.format("%-24.24s", List.of(parts)).getBytes();
    }

    /** Each message is on the source's transmission queue, and must reach the target as it was put. */
    static void transmits() throws Exception {
        MQQueue xmitq = connect().accessQueue("TO.T1", MQOO_OUTPUT);
        MQQueueManager target = connect(setting("target", null));
        MQQueue events = target.accessQueue("EVENTS", MQOO_INPUT_SHARED);
        MQQueue other = target.accessQueue("OTHER", MQOO_INPUT_SHARED);
        for (Platform p : List.of(new Platform(0x222, 1208, 1208), new Platform(0x111, 819, 1208), new Platform(0x311, 500, 37), new Platform(0x311, 37, 819))) {
            for (Shape shape : Shape.values()) {
                if (isList(shape) && p.encoding == 0x311) {
                    continue; // z/OS has no lists, and IBM's class writes their names in ASCII whatever it is asked
                }
                xmitq.put(wrapped(p, shape));
                check(p, shape, "EVENTS", get(events, MQGMO_WAIT));
                if (isList(shape)) {
                    check(p, shape, "OTHER", get(other, MQGMO_WAIT));
                }
            }
        }
        refused(2033, "a message too many", () -> get(events, MQGMO_NO_WAIT));
        refused(2033, "a copy too many", () -> get(other, MQGMO_NO_WAIT));
    }

    static boolean isList(Shape shape) {
        return shape == Shape.LIST || shape == Shape.LIST_WITH_RECORDS;
    }

    static boolean hasProperties(Shape shape) {
        return shape == Shape.PROPERTIES || shape == Shape.SEGMENT_WITH_PROPERTIES;
    }

    /** Returns MsgFlags, MsgSeqNumber and Offset. */
    static List<Integer> place(Shape shape) {
        return switch (shape) {
            case GROUP, LIST -> List.of(MQMF_MSG_IN_GROUP, 7, 0);
            case SEGMENT_WITH_PROPERTIES -> List.of(MQMF_SEGMENT | MQMF_LAST_SEGMENT, 1, 4000);
            default -> List.of(0, 1, 0);
        };
    }

    static MQMessage wrapped(Platform p, Shape shape) throws Exception {
        List<MQChainable> headers = new ArrayList<>(List.of(transmissionHeader(p, shape)));
        if (isList(shape)) {
            headers.add(list(p, shape));
        }
        if (place(shape).get(0) != 0) {
            MQMDE extension = new MQMDE();
            extension.setGroupId(id("group", p.ccsid));
            extension.setMsgFlags(place(shape).get(0));
            extension.setMsgSeqNumber(place(shape).get(1));
            extension.setOffset(place(shape).get(2));
            headers.add(extension);
        }
        if (hasProperties(shape)) {
            MQRFH2 properties = new MQRFH2();
            properties.setFieldValue("usr", "city", "Zürich");
            properties.setIntFieldValue("usr", "seats", 180);
            headers.add(properties);
        }
        MQMessage m = new MQMessage();
        m.format = MQFMT_XMIT_Q_HEADER;
        m.encoding = p.encoding;
        m.characterSet = p.ccsid;
        m.expiry = 6000;
        for (int i = 0; i < headers.size(); i++) {
            boolean isLast = i == headers.size() - 1;
            headers.get(i).nextFormat(isLast ? MQFMT_STRING : headers.get(i + 1).format());
            headers.get(i).nextEncoding(p.encoding);
            headers.get(i).nextCharacterSet(isLast ? p.textCCSID : p.ccsid);
            MQMessage written = new MQMessage();
            written.encoding = p.encoding;
            written.characterSet = p.ccsid;
            ((MQHeader) headers.get(i)).write(written, p.encoding, p.ccsid);
            written.seek(0);
            m.write(shape == Shape.LIST_WITH_RECORDS && headers.get(i) instanceof MQDH ? inArrays(body(written)) : body(written));
        }
        m.write(TEXT.getBytes(CCSID.getCodepage(p.textCCSID)));
        return m;
    }

    static MQXQH transmissionHeader(Platform p, Shape shape) {
        MQXQH header = new MQXQH();
        header.setRemoteQName(isList(shape) ? "" : "EVENTS");
        header.setRemoteQMgrName(isList(shape) ? "" : "T1");
        MQMD1 d = header.getMsgDesc();
        d.setMsgId(id(p.ccsid, shape.ordinal()));
        d.setCorrelId(id("request"));
        d.setMsgType(MQMT_REQUEST);
        d.setReport(MQRO_PASS_CORREL_ID);
        d.setExpiry(9000);
        d.setPriority(3);
        d.setPersistence(MQPER_PERSISTENT);
        d.setReplyToQ("REPLIES");
        d.setReplyToQMgr("QM0");
        d.setUserIdentifier("teller7");
        d.setPutApplName("PAYROLL");
        d.setPutDate("20260301");
        d.setPutTime("12000000");
        return header;
    }

    static MQDH list(Platform p, Shape shape) throws Exception {
        MQDH list = new MQDH();
        List<Object> records = new ArrayList<>();
        for (String queue : List.of("EVENTS", "OTHER")) {
            records.add(shape == Shape.LIST ? MQDH.createDistributionRecord(queue, "T1")
                : MQDH.createDistributionRecord(queue, "T1", id(p.ccsid, queue), id(queue), MQGI_NONE, MQFB_NONE, MQACT_NONE));
        }
        list.setPutMsgRecFields(shape == Shape.LIST ? MQPMRF_NONE : MQPMRF_MSG_ID | MQPMRF_CORREL_ID);
        list.setDistributionRecords(records);
        return list;
    }

    /** IBM's class writes each MQPMR after its MQOR, though its own offsets and IBM's documents have two arrays. */
    static byte[] inArrays(byte[] list) {
        int firstRecord = 48 + 96;
        byte[] sorted = list.clone();
        System.arraycopy(list, firstRecord + 48, sorted, firstRecord, 96);
        System.arraycopy(list, firstRecord, sorted, firstRecord + 96, 48);
        return sorted;
    }

    static void check(Platform p, Shape shape, String queue, MQMessage m) throws Exception {
        String of = " of " + shape + " from " + p + " on " + queue;
        boolean hasRecord = shape == Shape.LIST_WITH_RECORDS;
        same(id(p.ccsid, hasRecord ? queue : shape.ordinal()), m.messageId, "MsgId" + of);
        same(id(hasRecord ? queue : "request"), m.correlationId, "CorrelId" + of);
        same(List.of(MQMT_REQUEST, MQRO_PASS_CORREL_ID, 3, MQPER_PERSISTENT), List.of(m.messageType, m.report, m.priority, m.persistence), "the descriptor" + of);
        same(List.of("REPLIES", "QM0", "teller7", "PAYROLL"),
            List.of(m.replyToQueueName.trim(), m.replyToQueueManagerName.trim(), m.userId.trim(), m.putApplicationName.trim()), "the names" + of);
        same(java.time.Instant.parse("2026-03-01T12:00:00Z"), m.putDateTime.toInstant(), "the time" + of);
        same(true, m.expiry > 0 && m.expiry <= 6000, "that the expiry is the outer one" + of);
        same(place(shape), List.of(m.messageFlags, m.messageSequenceNumber, m.offset), "the place" + of);
        same(m.messageFlags == 0 ? MQGI_NONE : id("group", p.ccsid), m.groupId, "GroupId" + of);
        if (hasProperties(shape)) {
            same(List.of("Zürich", 180), List.of(m.getObjectProperty("city"), m.getObjectProperty("seats")), "the properties" + of);
        }
        same(List.of(MQFMT_STRING, p.textCCSID, TEXT), List.of(m.format, m.characterSet, m.readStringOfByteLength(m.getDataLength())), "the text" + of);
    }

    /** Makes the calls that an intake makes for its first batch, for comparison with the gateway's. */
    static void calls() throws Exception {
        MQQueueManager qmgr = connect();
        MQQueue queue = qmgr.accessQueue("TO.T1", MQOO_INQUIRE | MQOO_FAIL_IF_QUIESCING);
        queue.inquire(new int[] {MQIA_CURRENT_Q_DEPTH, MQIA_USAGE, MQIA_INHIBIT_GET, MQIA_TRIGGER_CONTROL}, new int[4], new byte[0]);
        queue.inquire(new int[] {MQIA_DIST_LISTS}, new int[1], new byte[0]);
        queue.inquire(new int[] {MQCA_CLUS_CHL_NAME}, new int[0], new byte[MQ_CHANNEL_NAME_LENGTH]);
        queue.close();
        MQQueue source = qmgr.accessQueue("TO.T1", MQOO_INPUT_EXCLUSIVE | MQOO_INQUIRE | MQOO_FAIL_IF_QUIESCING);
        MQMessage marker = message("a marker, whose get counts among the connection's deliveries");
        marker.messageId = String.format("%24d", 0).getBytes();
        qmgr.put("ZMQDR.SYNC", marker);
        getMarker(qmgr.accessQueue("ZMQDR.SYNC", MQOO_INPUT_SHARED), 0);
        take(source, 60_000); // longer than an intake waits, so that a slow moment cannot end it
        take(source, 0);
        take(source, 0);
        refused(2033, "a fourth message", () -> take(source, 0));
        qmgr.backout();
        qmgr.disconnect();
    }

    static void take(MQQueue queue, int wait) throws MQException {
        MQGetMessageOptions options = new MQGetMessageOptions();
        options.options = MQGMO_SYNCPOINT | (wait > 0 ? MQGMO_WAIT : MQGMO_NO_WAIT);
        options.waitInterval = wait;
        queue.get(new MQMessage(), options, 100 << 20);
    }
}
