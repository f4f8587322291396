import com.ibm.mq.MQException;
import com.ibm.mq.jmqi.JmqiException;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** What every program shares. A program runs the method that its argument names, and exits 0 if that returns. */
class Scenario {
    interface Step {
        void run() throws Exception;
    }

    interface Worker {
        void run(int index) throws Exception;
    }

    static void run(Class<?> program, String[] args) throws ReflectiveOperationException {
        try {
            program.getDeclaredMethod(args[0]).invoke(null);
            System.out.println("passed");
            System.exit(0);
        } catch (InvocationTargetException e) {
            e.getCause().printStackTrace();
            System.out.println("failed with reason " + reason(e) + ": " + e.getCause());
            System.exit(1);
        }
    }

    static String setting(String name, String otherwise) {
        return System.getProperty(name, otherwise);
    }

    static int port(String address) {
        return Integer.parseInt(address.substring(address.lastIndexOf(':') + 1));
    }

    static void same(Object want, Object got, String what) {
        if (!Objects.deepEquals(want, got)) {
            throw new AssertionError(what + ": want " + want + ", got " + got);
        }
    }

    static int reason(Throwable t) {
        for (; t != null; t = t.getCause()) {
            if (t instanceof MQException e) {
                return e.getReason();
            } else if (t instanceof JmqiException e) {
                return e.getReason();
            }
        }
        return 0;
    }

    static void refused(int want, String what, Step step) {
        try {
            step.run();
        } catch (Exception e) {
            if (reason(e) != want) {
                throw new AssertionError(what + ": want reason " + want + ", got " + reason(e), e);
            }
            return;
        }
        throw new AssertionError(what + " was not refused");
    }

    static void inParallel(int workers, Worker worker) throws Exception {
        ExecutorService pool = Executors.newCachedThreadPool();
        List<Future<Object>> results = new ArrayList<>();
        for (int i = 0; i < workers; i++) {
            int index = i;
            results.add(pool.submit(() -> {
                worker.run(index);
                return null;
            }));
        }
        for (Future<Object> result : results) {
            result.get();
        }
    }
}
