import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import javax.jms.*;

/**
 * Sessions that put to a routed queue and ask a listener at home for answers, without a pause. For each
 * byte on standard input it prints "working N" once every session has had one more answer.
 */
class HomeTrouble extends Jms {
    static final int SESSIONS = 4;
    static final AtomicIntegerArray answers = new AtomicIntegerArray(SESSIONS);
    static final AtomicInteger routed = new AtomicInteger();
    static final List<Throwable> faults = new CopyOnWriteArrayList<>();
    static volatile boolean ending;

    public static void main(String[] args) throws Exception {
        run(HomeTrouble.class, args);
    }

    static void busy() throws Exception {
        Connection connection = connect();
        respond(transacted(connection));
        Thread[] callers = new Thread[SESSIONS];
        for (int i = 0; i < SESSIONS; i++) {
            int index = i;
            callers[i] = new Thread(() -> call(connection, index));
            callers[i].start();
        }
        for (int round = 1; System.in.read() >= 0; round++) {
            for (int i = 0; i < SESSIONS; i++) {
                for (int before = answers.get(i); answers.get(i) < before + 2 && faults.isEmpty(); ) {
                    Thread.sleep(5);
                }
            }
            same(List.of(), faults, "faults");
            System.out.println("working " + round + ".");
        }
        ending = true;
        for (Thread caller : callers) {
            caller.join();
        }
        same(List.of(), faults, "faults");
        System.out.println("routed " + routed + " messages");
    }

    static void respond(Session session) throws JMSException {
        MessageProducer out = session.createProducer(session.createQueue("REPLIES"));
        session.createConsumer(session.createQueue("REQUESTS")).setMessageListener(request -> {
            try {
                Message reply = session.createTextMessage(JmsFeatures.text(request));
                reply.setJMSCorrelationID(request.getJMSMessageID());
                out.send(reply);
                session.commit();
            } catch (JMSException e) {
                expect(e, 2003, 2102, 2549);
            }
        });
    }

    static void expect(Exception e, Integer... reasons) {
        if (!List.of(reasons).contains(reason(e))) {
            e.printStackTrace();
            faults.add(e);
        }
    }

    static void call(Connection connection, int index) {
        try (Session session = plain(connection)) {
            MessageProducer away = session.createProducer(session.createQueue("RQ"));
            MessageProducer home = session.createProducer(session.createQueue("REQUESTS"));
            for (int n = 0; !ending; n++) {
                try {
                    away.send(session.createTextMessage(index + "/" + n));
                    routed.incrementAndGet();
                } catch (JMSException e) {
                    // Only the gateway's own restart may interrupt a routed put.
                    expect(e, Boolean.getBoolean("restarts") ? 2549 : 0xFFFF);
                }
                ask(session, home, index, index + " asks " + n);
                Thread.sleep(10);
            }
        } catch (JMSException | InterruptedException e) {
            expect(e);
        }
    }

    static void ask(Session session, MessageProducer home, int index, String question) {
        try {
            Message request = session.createTextMessage(question);
            home.send(request);
            try (MessageConsumer in = session.createConsumer(session.createQueue("REPLIES"), "JMSCorrelationID='" + request.getJMSMessageID() + "'")) {
                String answer = JmsFeatures.text(in.receive(2000));
                if (question.equals(answer)) {
                    answers.incrementAndGet(index);
                } else if (answer != null) {
                    faults.add(new AssertionError(question + " was answered with " + answer));
                }
            }
        } catch (JMSException e) {
            expect(e, 2003, 2102, 2549);
        }
    }
}
