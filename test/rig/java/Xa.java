import com.ibm.mq.jms.MQXAConnectionFactory;
import java.nio.charset.StandardCharsets;
import java.util.Set;
import java.util.TreeSet;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** XA's calls, made by hand. */
class Xa extends Jms {
    public static void main(String[] args) throws Exception {
        run(Xa.class, args);
    }

    record Branch(String name) implements Xid {
        @Override
        public int getFormatId() {
            return 0x01020304;
        }

        @Override
        public byte[] getGlobalTransactionId() {
            return name.getBytes(StandardCharsets.UTF_8);
        }

        @Override
        public byte[] getBranchQualifier() {
            return new byte[] {(byte) 0xFF, 0, 1};
        }
    }

    static XAConnection connectForXa() throws Exception {
        XAConnection connection = configure(new MQXAConnectionFactory(), setting("address", null)).createXAConnection();
        connection.start();
        return connection;
    }

    static void answers(int code, String what, Step step) throws Exception {
        try {
            step.run();
        } catch (XAException e) {
            same(code, e.errorCode, what);
            return;
        }
        throw new AssertionError(what + " succeeded");
    }

    /** Leaves "one phase", and then "two phases" twice, on RQ. */
    static void calls() throws Exception {
        XAConnection connection = connectForXa();
        XASession session = connection.createXASession();
        XAResource xa = session.getXAResource();
        MessageProducer routed = session.createProducer(session.createQueue("queue:///RQ?targetClient=1"));
        MessageProducer other = session.createProducer(session.createQueue("OTHER"));
        MessageConsumer consumer = session.createConsumer(session.createQueue("OTHER"));

        Xid one = new Branch("one");
        xa.start(one, XAResource.TMNOFLAGS);
        routed.send(session.createTextMessage("one phase"));
        other.send(session.createTextMessage("two phases"));
        xa.end(one, XAResource.TMSUCCESS);
        xa.commit(one, true);
        answers(XAException.XAER_NOTA, "a repeated commit", () -> xa.commit(one, false));

        for (boolean commits : new boolean[] {false, true}) {
            Xid two = new Branch("two");
            xa.start(two, XAResource.TMNOFLAGS);
            String text = consumer.receive(PATIENCE).getBody(String.class);
            xa.end(two, XAResource.TMSUSPEND);
            xa.start(two, XAResource.TMRESUME);
            routed.send(session.createTextMessage(text));
            xa.end(two, XAResource.TMSUCCESS);
            xa.start(two, XAResource.TMJOIN);
            routed.send(session.createTextMessage(text));
            xa.end(two, XAResource.TMSUCCESS);
            answers(XAException.XAER_PROTO, "a commit before its prepare", () -> xa.commit(two, false));
            XAResource elsewhere = connectForXa().createXASession().getXAResource();
            same(XAResource.XA_OK, elsewhere.prepare(two), "the vote");
            if (commits) {
                elsewhere.commit(two, false);
            } else {
                elsewhere.rollback(two);
            }
        }

        Xid idle = new Branch("idle");
        xa.start(idle, XAResource.TMNOFLAGS);
        xa.end(idle, XAResource.TMSUCCESS);
        same(XAResource.XA_RDONLY, xa.prepare(idle), "the vote of a branch with no work");

        Set<String> prepared = new TreeSet<>();
        for (int n = 1; n <= Xid.MAXGTRIDSIZE; n++) {
            Branch branch = new Branch("x".repeat(n));
            xa.start(branch, XAResource.TMNOFLAGS);
            routed.send(session.createTextMessage("rolled back"));
            xa.end(branch, XAResource.TMSUCCESS);
            xa.prepare(branch);
            prepared.add(branch.name());
        }
        connection.close();
        XAResource recovery = connectForXa().createXASession().getXAResource();
        Set<String> found = new TreeSet<>();
        for (int flags : new int[] {XAResource.TMSTARTRSCAN, XAResource.TMENDRSCAN}) {
            for (Xid xid : recovery.recover(flags)) {
                same(one.getFormatId(), xid.getFormatId(), "the format");
                same(one.getBranchQualifier(), xid.getBranchQualifier(), "the qualifier");
                found.add(new String(xid.getGlobalTransactionId(), StandardCharsets.UTF_8));
                recovery.rollback(xid);
            }
        }
        same(prepared, found, "recovered");
    }
}
