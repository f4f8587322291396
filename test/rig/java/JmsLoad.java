import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import javax.jms.*;

/** JMS producers in number. */
class JmsLoad extends Jms {
    public static void main(String[] args) throws Exception {
        run(JmsLoad.class, args);
    }

    static byte[] body(int producer, int n) {
        byte[] body = new byte[producer == 1 && n == 1 ? 20 << 20 : n * 7 % 3000];
        new Random(producer * 100_000L + n).nextBytes(body);
        return body;
    }

    static Message event(Session session, int producer, int n) throws JMSException {
        Message m = session.createTextMessage("évènement " + producer + "/" + n);
        if (n % 2 == 1) {
            m = session.createBytesMessage();
            ((BytesMessage) m).writeBytes(body(producer, n));
        }
        m.setJMSCorrelationID("order-" + producer + "-" + n);
        m.setIntProperty("producer", producer);
        m.setIntProperty("n", n);
        m.setStringProperty("note", "<" + n + " & more>");
        return m;
    }

    /** 30 producers commit 10,000 messages and roll others back. Then each target is read. */
    static void thirtyProducers() throws Exception {
        Map<String, String> committed = new ConcurrentHashMap<>();
        inParallel(30, producer -> {
            try (Connection connection = connect()) {
                Session session = producer % 3 == 0 ? transacted(connection) : plain(connection);
                MessageProducer out = session.createProducer(session.createQueue("RQ"));
                int count = producer < 10 ? 334 : 333;
                for (int n = 0; n < count; n++) {
                    if (session.getTransacted() && n % 20 == 0) {
                        out.send(event(session, producer, n));
                        session.rollback();
                    }
                    Message m = event(session, producer, n);
                    out.send(m, DeliveryMode.PERSISTENT, 4, 0);
                    committed.put(m.getJMSMessageID(), producer + "/" + n);
                    if (session.getTransacted() && (n % 5 == 4 || n == count - 1)) {
                        session.commit();
                    }
                }
            }
        });
        same(10_000, committed.size(), "messages committed");
        System.out.println("sent");
        System.in.read(); // until the gateway has drained
        for (String target : setting("targets", null).split(",")) {
            readTarget(target, committed);
        }
        same(Map.of(), committed, "messages lost");
    }

    static void readTarget(String target, Map<String, String> committed) throws Exception {
        Map<Integer, Integer> next = new HashMap<>();
        try (Connection connection = connect(target)) {
            Session session = transacted(connection);
            MessageConsumer in = session.createConsumer(session.createQueue("EVENTS"));
            for (Message m; (m = in.receiveNoWait()) != null; ) {
                int producer = m.getIntProperty("producer");
                int n = m.getIntProperty("n");
                same(committed.remove(m.getJMSMessageID()), producer + "/" + n, "the message with this JMSMessageID");
                same(next.merge(producer, 1, Integer::sum) - 1, n, "the order on one target");
                same("order-" + producer + "-" + n, m.getJMSCorrelationID(), "correlation id");
                same("<" + n + " & more>", m.getStringProperty("note"), "property");
                same(DeliveryMode.PERSISTENT, m.getJMSDeliveryMode(), "delivery mode");
                if (m instanceof TextMessage text) {
                    same("évènement " + producer + "/" + n, text.getText(), "text");
                } else {
                    same(body(producer, n), m.getBody(byte[].class), "bytes");
                }
            }
            session.commit();
        }
        same(false, next.isEmpty(), "an unused target");
    }

    /** Sends until standard input ends, and prints each message's id with what the application was told. */
    static void steady() throws Exception {
        AtomicBoolean running = new AtomicBoolean(true);
        new Thread(() -> {
            new java.util.Scanner(System.in).hasNext();
            running.set(false);
        }).start();
        inParallel(Integer.getInteger("producers"), producer -> {
            try (Connection connection = connect()) {
                Session session = producer % 2 == 1 ? transacted(connection) : plain(connection);
                MessageProducer out = session.createProducer(session.createQueue("RQ"));
                for (int n = 0; running.get(); n++) {
                    String outcome = "ok";
                    try {
                        out.send(session.createTextMessage(producer + "/" + n));
                        if (session.getTransacted()) {
                            session.commit();
                        }
                    } catch (JMSException e) {
                        outcome = "reason" + reason(e);
                        if (session.getTransacted()) {
                            session.rollback();
                        }
                    }
                    System.out.println("put " + producer + "/" + n + " " + outcome + " " + System.currentTimeMillis());
                    Thread.sleep(Long.getLong("pause", 2));
                }
            }
        });
    }

    /** Prints the rate of persistent 1 KiB sends, once the JVM is warm. */
    static void rate() throws Exception {
        long from = System.nanoTime() + Long.getLong("warmup") * 1_000_000;
        long until = from + Long.getLong("millis") * 1_000_000;
        AtomicLong sent = new AtomicLong();
        inParallel(Integer.getInteger("producers"), producer -> {
            try (Connection connection = connect()) {
                Session session = plain(connection);
                MessageProducer out = session.createProducer(session.createQueue("RQ"));
                for (long now = 0; now < until; now = System.nanoTime()) {
                    out.send(session.createTextMessage(String.format("%-1024d", now)));
                    sent.addAndGet(now > from ? 1 : 0);
                }
            }
        });
        System.out.println("rate " + sent.get() * 1000 / Long.getLong("millis"));
    }
}
