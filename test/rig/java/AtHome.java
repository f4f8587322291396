import static com.ibm.mq.constants.CMQC.*;

import com.ibm.mq.*;
import com.ibm.mq.constants.CMQCFC;
import com.ibm.mq.headers.pcf.PCFException;
import com.ibm.mq.headers.pcf.PCFMessage;
import com.ibm.mq.headers.pcf.PCFMessageAgent;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.*;

/** What only a real queue manager does. The first two scenarios expect the answers of stage.Mimic. */
class AtHome extends Jms {
    static final String BODY = "from home ";

    public static void main(String[] args) throws Exception {
        run(AtHome.class, args);
    }

    static void receives(MessageConsumer in, String what) throws JMSException {
        same(BODY, JmsFeatures.text(in.receive(PATIENCE)), what);
        in.close();
    }

    static void jms() throws Exception {
        try (Connection connection = factory().createConnection()) {
            connection.setClientID("client");
            connection.start();
            try (Session session = transacted(connection)) {
                topics(session);
                queues(session);
                session.commit();
                session.rollback();
            }
            try (Session session = plain(connection)) {
                try (MessageConsumer in = session.createConsumer(session.createQueue("queue:///AHEAD?readAheadAllowed=1"))) {
                    for (int n = 0; n < 3; n++) {
                        same(BODY, JmsFeatures.text(in.receive(PATIENCE)), "read ahead");
                    }
                }
                MessageProducer out = session.createProducer(session.createQueue("queue:///ASYNC?putAsyncAllowed=-1"));
                out.send(session.createTextMessage("as the queue says"), DeliveryMode.NON_PERSISTENT, 4, 0);
                out.close();
            }
        }
        try (JMSContext context = factory().createContext()) {
            context.createProducer().send(context.createTopic("news/sport"), "by MQPUT1");
        }
    }

    static void topics(Session session) throws Exception {
        Topic topic = session.createTopic("news/sport");
        MessageProducer out = session.createProducer(topic);
        out.send(session.createTextMessage("published"));
        out.close();
        receives(session.createConsumer(topic, "team = 'ours'"), "subscribed");
        receives(session.createDurableSubscriber(topic, "durable"), "subscribed durably");
    }

    static void queues(Session session) throws Exception {
        MessageProducer out = session.createProducer(session.createQueue("ANY"));
        Message m = session.createTextMessage("x".repeat(100_000));
        m.setIntProperty("count", 7);
        out.send(m);
        out.setDeliveryDelay(60_000);
        out.send(session.createTextMessage("delayed"));
        out.close();
        receives(session.createConsumer(session.createQueue("ANY"), "count > 3"), "selected");
        receives(session.createConsumer(session.createQueue("queue:///ANY?receiveConversion=2")), "converted");
        try (MessageConsumer in = session.createConsumer(session.createQueue("LONG"))) {
            same(true, BODY.repeat(100_000).equals(JmsFeatures.text(in.receive(PATIENCE))), "a long message");
        }
    }

    static void listen() throws Exception {
        BlockingQueue<Message> heard = new LinkedBlockingQueue<>();
        try (Connection connection = connect()) {
            Session session = plain(connection);
            session.createConsumer(session.createQueue("ANY")).setMessageListener(heard::add);
            same(BODY, JmsFeatures.text(heard.poll(PATIENCE, TimeUnit.MILLISECONDS)), "heard");
        }
    }

    static void base() throws Exception {
        MQQueueManager home = Base.connect();
        MQQueue queue = home.accessQueue("ANY", MQOO_SET | MQOO_INQUIRE | MQOO_OUTPUT | MQOO_INPUT_SHARED | MQOO_ALTERNATE_USER_AUTHORITY, "", "", "another");
        queue.setInhibitPut(MQQA_PUT_ALLOWED);
        same(7, queue.getCurrentDepth(), "the depth");
        same(BODY, new String(Base.body(Base.get(queue, MQGMO_WAIT | MQGMO_CONVERT))), "got");
        queue.close();
        home.accessQueue("A.MODEL", MQOO_INPUT_EXCLUSIVE, "", "MINE.*", "").close();
        home.accessProcess("A.PROCESS", MQOO_INQUIRE).close();

        MQTopic topic = home.accessTopic("news/sport", "", MQTOPIC_OPEN_AS_SUBSCRIPTION, MQSO_CREATE | MQSO_MANAGED | MQSO_PUBLICATIONS_ON_REQUEST);
        topic.getSubscriptionReference().requestPublicationUpdate(0);
        topic.close();

        MQDistributionListItem[] items = {new MQDistributionListItem(), new MQDistributionListItem()};
        items[0].queueName = "ONE";
        items[1].queueName = setting("listed", "TWO");
        MQDistributionList list = home.accessDistributionList(items, MQOO_OUTPUT);
        list.close();
        home.disconnect();
    }

    /** Makes the recorded agent's two requests. It makes the first by itself, as it connects. */
    static void pcf() throws Exception {
        PCFMessageAgent agent = new PCFMessageAgent(Base.connect());
        System.out.println("answered by " + agent.getQManagerName().trim());
        PCFMessage request = new PCFMessage(CMQCFC.MQCMD_INQUIRE_CONNECTION);
        request.addParameter(CMQCFC.MQCACH_CHANNEL_NAME, "APP.SVRCONN");
        try {
            agent.send(request);
        } catch (PCFException e) {
            System.out.println("refused with " + e.getReason());
        }
        agent.disconnect();
    }
}
