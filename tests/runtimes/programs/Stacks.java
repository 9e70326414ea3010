import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringJoiner;
import java.util.concurrent.locks.LockSupport;

/** One thread waits and one computes, each in nested calls. It prints what Java says of both. */
public class Stacks {
    static volatile boolean isWarm;
    static volatile long sum;
    static final String[] tids = new String[2];

    static void pause(long ns) {
        LockSupport.parkNanos(ns);
    }

    static void order(long ns) {
        sum++;
        pause(ns);
    }

    static synchronized void descend(int depth, long ns) {
        if (depth > 0)
            descend(depth - 1, ns);
        else
            order(ns);
    }

    static void serve() {
        for (int i = 0; ; i++) {
            isWarm = i >= 30000;
            descend(5, i / 30000 * Long.MAX_VALUE);
        }
    }

    static long mix(long value) {
        return value * 31 + (value >> 7);
    }

    static void spin() {
        for (long value = 1; ; ) sum = value = mix(value) + Long.toString(value).length();
    }

    static Thread start(int number, String name, Runnable work) {
        Thread thread = new Thread(() -> {
            try {
                tids[number] = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName() + "";
            } catch (java.io.IOException failure) {
                throw new IllegalStateException(failure);
            }
            work.run();
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static String traceback(int number, Thread thread) {
        var frames = new StringJoiner(", ");
        for (var frame : thread.getStackTrace()) {
            if (!frame.getClassName().contains("$$Lambda"))
                frames.add("[\"%s.%s\", \"%s\", %s]".formatted(frame.getClassName(), frame.getMethodName(),
                    frame.getFileName(), frame.isNativeMethod() ? null : frame.getLineNumber()));
        }
        String name = thread.getName().replace("\u0436", "\\u0436");
        return "{\"tid\": %s, \"name\": \"%s\", \"frames\": [%s]}".formatted(tids[number], name, frames);
    }

    public static void main(String[] arguments) throws Exception {
        Thread waiter = start(0, "waiter with a long name, \u0436", Stacks::serve);
        Thread worker = start(1, "worker", Stacks::spin);
        while (!isWarm || waiter.getState() != Thread.State.TIMED_WAITING || tids[1] == null)
            Thread.sleep(10);
        Thread.sleep(50);
        System.out.printf("{\"waiter\": %s, \"worker\": %s}%n", traceback(0, waiter), traceback(1, worker));
        System.in.read();
    }
}
