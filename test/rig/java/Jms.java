import com.ibm.mq.jms.MQConnectionFactory;
import com.ibm.msg.client.wmq.WMQConstants;
import java.io.File;
import java.util.List;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Session;

/** Connection factories. With only an address set, there is nothing special in one. */
class Jms extends Scenario {
    static final long PATIENCE = 60_000;

    static <F extends MQConnectionFactory> F configure(F factory, String addresses) throws Exception {
        factory.setTransportType(WMQConstants.WMQ_CM_CLIENT);
        factory.setQueueManager(setting("qmgr", ""));
        if (setting("ccdt", null) != null) {
            factory.setCCDTURL(new File(setting("ccdt", null)).toURI().toURL());
        } else {
            factory.setConnectionNameList(addresses.replaceAll(":(\\d+)", "($1)"));
            factory.setChannel(setting("channel", "APP.SVRCONN"));
        }
        if (setting("user", null) != null) {
            factory.setStringProperty(WMQConstants.USERID, setting("user", null));
            factory.setStringProperty(WMQConstants.PASSWORD, setting("password", ""));
            factory.setBooleanProperty(WMQConstants.USER_AUTHENTICATION_MQCSP, !Boolean.getBoolean("compatibility"));
        }
        if (setting("cipher", null) != null) {
            factory.setSSLCipherSuite(setting("cipher", null));
        }
        if (setting("compression", null) != null) {
            factory.setMsgCompList(List.of(Integer.getInteger("compression")));
        }
        if (Boolean.getBoolean("reconnect")) {
            factory.setClientReconnectOptions(WMQConstants.WMQ_CLIENT_RECONNECT);
        }
        return factory;
    }

    static MQConnectionFactory factory() throws Exception {
        return configure(new MQConnectionFactory(), setting("address", null));
    }

    static Connection connect() throws Exception {
        return connect(setting("address", null));
    }

    static Connection connect(String address) throws Exception {
        Connection connection = configure(new MQConnectionFactory(), address).createConnection();
        connection.start();
        return connection;
    }

    static Session plain(Connection connection) throws JMSException {
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    static Session transacted(Connection connection) throws JMSException {
        return connection.createSession(true, Session.SESSION_TRANSACTED);
    }
}
