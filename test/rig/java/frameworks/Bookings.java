import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import com.arjuna.ats.jta.recovery.XAResourceRecoveryHelper;
import com.atomikos.datasource.xa.XATransactionalResource;
import com.atomikos.icatch.config.Configuration;
import com.atomikos.icatch.jta.UserTransactionManager;
import jakarta.transaction.Status;
import jakarta.transaction.TransactionManager;
import java.sql.ResultSet;
import java.sql.Statement;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import javax.jms.MessageProducer;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAResource;
import org.h2.jdbcx.JdbcDataSource;

/** An application that inserts a row and sends a message in each global transaction. Its files are under the setting "dir". */
class Bookings extends Xa {
    static final String DIR = setting("dir", null);
    static final JdbcDataSource DATABASE = new JdbcDataSource();

    static TransactionManager manager;
    static Step recovery;

    public static void main(String[] args) throws Exception {
        // Without WRITE_DELAY=0, H2 itself loses its last commits to a kill.
        DATABASE.setURL("jdbc:h2:" + DIR + "/h2;WRITE_DELAY=0;DB_CLOSE_DELAY=-1;FILE_LOCK=FS");
        DATABASE.getConnection().createStatement().execute("create table if not exists bookings(id varchar)");
        run(Bookings.class, args);
    }

    static XAResource[] resources() throws Exception {
        return new XAResource[] {new Recoverable(connectForXa().createXASession().getXAResource()), DATABASE.getXAConnection().getXAResource()};
    }

    static void useNarayana(XAResource[] resources) {
        Map.of("ObjectStoreEnvironmentBean.objectStoreDir", DIR, "com.arjuna.ats.arjuna.objectstore.objectStoreDir", DIR,
            "CoreEnvironmentBean.nodeIdentifier", "1", "JTAEnvironmentBean.xaRecoveryNodes", "1", "JTAEnvironmentBean.orphanSafetyInterval", "0",
            "RecoveryEnvironmentBean.recoveryBackoffPeriod", "1", "CoordinatorEnvironmentBean.transactionStatusManagerEnable", "false",
            "ObjectStoreEnvironmentBean.objectStoreSync", "false").forEach(System::setProperty);
        RecoveryManager recoverer = RecoveryManager.manager(RecoveryManager.DIRECT_MANAGEMENT);
        XARecoveryModule.getRegisteredXARecoveryModule().addXAResourceRecoveryHelper(new XAResourceRecoveryHelper() {
            @Override
            public boolean initialise(String properties) {
                return true;
            }

            @Override
            public XAResource[] getXAResources() {
                return resources;
            }
        });
        manager = com.arjuna.ats.jta.TransactionManager.transactionManager();
        recovery = recoverer::scan;
    }

    static void useAtomikos(XAResource[] resources) throws Exception {
        // It rolls back a branch that it has no record of only after max_timeout.
        Map.of("log_base_dir", DIR, "tm_unique_name", "bookings", "registered", "true", "max_timeout", "3000", "default_jta_timeout", "3000",
            "recovery_delay", "3600000", "oltp_max_retries", "0", "oltp_retry_interval", "10")
            .forEach((key, value) -> System.setProperty("com.atomikos.icatch." + key, value));
        for (XAResource resource : resources) {
            Configuration.addResource(new XATransactionalResource(resource == resources[0] ? "gateway" : "database") {
                @Override
                protected XAResource refreshXAConnection() {
                    return resource;
                }

                @Override
                public boolean usesXAResource(XAResource other) {
                    return other.getClass() == resource.getClass();
                }
            });
        }
        UserTransactionManager atomikos = new UserTransactionManager();
        atomikos.init();
        manager = atomikos;
        recovery = () -> {
            Configuration.getRecoveryService().performRecovery();
            Thread.sleep(200);
        };
    }

    static XAResource[] startManager() throws Exception {
        XAResource[] resources = resources();
        if (setting("manager", null).equals("Atomikos")) {
            useAtomikos(resources);
        } else {
            useNarayana(resources);
        }
        return resources;
    }

    /** Books until it is killed, and prints a line for each commit. */
    static void book() throws Exception {
        startManager();
        inParallel(4, worker -> {
            while (true) {
                try (XAConnection connection = connectForXa()) {
                    bookOn(connection.createXASession(), DATABASE.getXAConnection());
                } catch (Exception e) {
                    Thread.sleep(50);
                }
            }
        });
    }

    static void bookOn(XASession session, javax.sql.XAConnection database) throws Exception {
        MessageProducer producer = session.createProducer(session.createQueue("queue:///RQ?targetClient=1"));
        Statement statement = database.getConnection().createStatement();
        try {
            while (true) {
                String id = UUID.randomUUID().toString();
                manager.begin();
                for (XAResource resource : List.of(new Recoverable(session.getXAResource()), database.getXAResource())) {
                    if (!manager.getTransaction().enlistResource(resource)) {
                        throw new IllegalStateException("not enlisted");
                    }
                }
                statement.execute("insert into bookings values('" + id + "')");
                producer.send(session.createTextMessage(id));
                manager.commit();
                System.out.println("booked");
            }
        } finally {
            if (manager.getStatus() != Status.STATUS_NO_TRANSACTION) {
                manager.rollback();
            }
        }
    }

    /** Lets the transaction manager recover until nothing is in doubt, and prints the rows. */
    static void settle() throws Exception {
        for (XAResource resource : startManager()) {
            while (resource.recover(XAResource.TMSTARTRSCAN).length + resource.recover(XAResource.TMENDRSCAN).length > 0) {
                recovery.run();
            }
        }
        for (ResultSet rows = DATABASE.getConnection().createStatement().executeQuery("select id from bookings"); rows.next();) {
            System.out.println("row " + rows.getString(1));
        }
    }
}
