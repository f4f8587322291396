import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * IBM's resource, with one code changed. Its client reports a broken connection at a rollback as XAER_RMERR.
 * Narayana takes that for a heuristic outcome, which it leaves to a person. As XAER_RMFAIL, it is left to recovery.
 */
record Recoverable(XAResource ibm) implements XAResource {
    @Override
    public void rollback(Xid xid) throws XAException {
        try {
            ibm.rollback(xid);
        } catch (XAException e) {
            throw e.errorCode == XAException.XAER_RMERR ? new XAException(XAException.XAER_RMFAIL) : e;
        }
    }

    @Override
    public void start(Xid xid, int flags) throws XAException {
        ibm.start(xid, flags);
    }

    @Override
    public void end(Xid xid, int flags) throws XAException {
        ibm.end(xid, flags);
    }

    @Override
    public int prepare(Xid xid) throws XAException {
        return ibm.prepare(xid);
    }

    @Override
    public void commit(Xid xid, boolean onePhase) throws XAException {
        ibm.commit(xid, onePhase);
    }

    @Override
    public void forget(Xid xid) throws XAException {
        ibm.forget(xid);
    }

    @Override
    public Xid[] recover(int flags) throws XAException {
        return ibm.recover(flags);
    }

    @Override
    public boolean isSameRM(XAResource other) throws XAException {
        return other instanceof Recoverable r && ibm.isSameRM(r.ibm);
    }

    @Override
    public int getTransactionTimeout() throws XAException {
        return ibm.getTransactionTimeout();
    }

    @Override
    public boolean setTransactionTimeout(int seconds) throws XAException {
        return ibm.setTransactionTimeout(seconds);
    }
}
