import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.ConnectionFactory;
import javax.jms.Message;
import javax.jms.MessageListener;
import javax.jms.MessageProducer;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** Spring's JmsTemplate and listener container. */
class Spring extends Jms {
    public static void main(String[] args) throws Exception {
        run(Spring.class, args);
    }

    static void template() throws Exception {
        ConnectionFactory factory = Boolean.getBoolean("caching") ? new CachingConnectionFactory(factory()) : factory();
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(PATIENCE);
        for (int n = 0; n < 20; n++) {
            template.convertAndSend("RQ", "event " + n);
        }
        template.convertAndSend("OTHER", "polled");
        same("polled", template.receiveAndConvert("OTHER"), "received");

        BlockingQueue<Message> heard = new LinkedBlockingQueue<>();
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory);
        container.setDestinationName("OTHER");
        container.setSessionTransacted(true);
        container.setMessageListener((MessageListener) heard::add);
        container.afterPropertiesSet();
        container.start();
        template.convertAndSend("OTHER", "heard");
        same("heard", heard.poll(PATIENCE, TimeUnit.MILLISECONDS).getBody(String.class), "heard");
        container.shutdown();
    }

    /** Forwards from OTHER to RQ in transacted sessions, until standard input ends. */
    static void forward() throws Exception {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory());
        container.setDestinationName("OTHER");
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(4);
        container.setRecoveryInterval(50);
        container.setMessageListener((SessionAwareMessageListener<Message>) (message, session) -> {
            try (MessageProducer producer = session.createProducer(session.createQueue("queue:///RQ?targetClient=1"))) {
                producer.send(session.createTextMessage(message.getBody(String.class)));
            }
        });
        container.afterPropertiesSet();
        container.start();
        System.in.readAllBytes();
    }
}
