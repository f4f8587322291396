import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import javax.jms.Connection;
import javax.jms.Message;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.selector.filter.Filterable;
import org.apache.activemq.artemis.selector.impl.SelectorParser;
import org.apache.camel.CamelContext;
import org.apache.camel.ProducerTemplate;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.jms.JmsComponent;
import org.apache.camel.impl.DefaultCamelContext;

/** Selectors: as Camel and plain JMS use them, and as ActiveMQ Artemis evaluates them. */
class Selectors extends Jms {
    public static void main(String[] args) throws Exception {
        run(Selectors.class, args);
    }

    /** Camel's default for a named reply queue is to share it, with a selector on the correlation ids that it awaits. */
    static void camel() throws Exception {
        CamelContext camel = new DefaultCamelContext();
        camel.addComponent("jms", JmsComponent.jmsComponentAutoAcknowledge(factory()));
        // Camel would copy JMS_IBM_MsgToken to the reply, which IBM's client forbids.
        RouteBuilder.addRoutes(camel, routes -> routes.from("jms:queue:REQUESTS?concurrentConsumers=2").removeHeaders("JMS_IBM*").transform().simple("re ${body}"));
        camel.start();
        ProducerTemplate template = camel.createProducerTemplate();
        inParallel(8, worker -> {
            for (int n = 0; n < 3; n++) {
                String request = worker + "." + n;
                same("re " + request, template.requestBody("jms:queue:REQUESTS?replyTo=OTHER&requestTimeout=60000&receiveTimeout=100", request), "the reply");
            }
        });
    }

    /** Sends three to RQ and to OTHER, and gets them from OTHER out of order. */
    static void properties() throws Exception {
        Connection connection = connect();
        Session session = plain(connection);
        MessageProducer producer = session.createProducer(null);
        Queue other = session.createQueue("OTHER");
        int seats = 0;
        for (String city : new String[] {"Z\u00fcrich & <Co>", "Boston", "Paris"}) {
            Message message = session.createTextMessage("text");
            message.setStringProperty("city", city);
            message.setIntProperty("seats", ++seats);
            message.setJMSType("type" + seats);
            producer.send(session.createQueue("RQ"), message);
            producer.send(other, message);
        }
        same(null, session.createConsumer(other, "seats > 3 OR JMSPriority <> 4").receiveNoWait(), "what matches none");
        same(3, session.createConsumer(other, "JMSType = 'type3' AND JMSDeliveryMode = 'PERSISTENT'").receive(PATIENCE).getIntProperty("seats"), "by header");
        same(2, session.createConsumer(other, "seats BETWEEN 2 AND 9").receive(PATIENCE).getIntProperty("seats"), "by number");
        same(1, session.createConsumer(other, "city LIKE 'Z\u00fc%<Co>'").receive(PATIENCE).getIntProperty("seats"), "by text");
    }

    /** Prints whether each line of the file "selectors" matches one message. */
    static void artemis() throws Exception {
        Map<String, Object> values = Map.of("i", 7L, "j", -2L, "f", 2.5, "s", "a%b_c", "t", "", "yes", true, "no", false);
        Filterable message = new Filterable() {
            @Override
            public <T> T getBodyAs(Class<T> type) {
                return null;
            }

            @Override
            public Object getProperty(SimpleString name) {
                return values.get(name.toString());
            }

            @Override
            public Object getLocalConnectionId() {
                return null;
            }
        };
        for (String selector : Files.readAllLines(Path.of(setting("selectors", null)))) {
            System.out.println("matches " + SelectorParser.parse(selector).matches(message));
        }
    }
}
