import javax.jms.*;

/** Sends one message of each kind to RQ, for a consumer that does not speak MQ. */
class Kinds extends Jms {
    public static void main(String[] args) throws Exception {
        run(Kinds.class, args);
    }

    static void send() throws Exception {
        try (Connection connection = connect()) {
            Session session = plain(connection);
            for (String queue : new String[] {"queue:///RQ", "queue:///RQ?CCSID=500"}) {
                BytesMessage bytes = session.createBytesMessage();
                bytes.writeBytes(new byte[] {0, -1, -63});
                MapMessage map = session.createMapMessage();
                map.setString("name", "Zoë [1]");
                map.setInt("seats", 2);
                for (Message m : new Message[] {session.createTextMessage("héllo [1]"), bytes, map}) {
                    m.setStringProperty("colour", "écru");
                    m.setIntProperty("count", 7);
                    m.setBooleanProperty("urgent", true);
                    m.setStringProperty("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
                    m.setJMSCorrelationID("order-1");
                    m.setJMSType("booking");
                    m.setJMSReplyTo(session.createQueue("REPLIES"));
                    session.createProducer(session.createQueue(queue)).send(m, DeliveryMode.PERSISTENT, 6, 0);
                    System.out.println(m.getJMSMessageID());
                }
            }
            // With no header, as a program on z/OS puts it.
            session.createProducer(session.createQueue("queue:///RQ?CCSID=37&targetClient=1")).send(session.createTextMessage("héllo [1]"));
        }
    }
}
