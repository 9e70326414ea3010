import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** A web server with a pool of threads. Its routes are those of the other servers. */
public class Server {
    static final long STALL_MS = 300;
    static final Object catalogue = new Object(), news = new Object();
    static final ReentrantLock prices = new ReentrantLock();
    static Object[] chain;

    static void compute() {
        for (long deadline = System.nanoTime() + STALL_MS * 1000000; System.nanoTime() < deadline;) {}
    }

    static void rebuildCatalogue() {
        synchronized (catalogue) { compute(); }
    }

    static void rebuildPrices() {
        prices.lock();
        compute();
        prices.unlock();
    }

    /** One long chain cannot be marked by several threads at once. */
    static void grow() {
        for (int i = 0; i < 8_000_000; i++) chain = new Object[] {chain};
        // Else the traffic would soon cause a young collection, which has to move the chain.
        System.gc();
    }

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1); else LockSupport.park();
    }

    static void inBackground(Runnable work) {
        new Thread(work, "cache-refresh-scheduler-1").start();
    }

    static void route(String path) throws InterruptedException {
        switch (path) {
            case "/compute" -> compute();
            case "/sleep" -> Thread.sleep(STALL_MS);
            case "/lock" -> { synchronized (catalogue) { compute(); } }
            case "/poll" -> { synchronized (news) { news.wait(1500); } }
            case "/publish" -> { synchronized (news) { news.notifyAll(); } }
            case "/monitor" -> inBackground(Server::rebuildCatalogue);
            case "/reentrant" -> inBackground(Server::rebuildPrices);
            case "/crowd" -> { for (int i = 0; i < 2000; i++) inBackground(LockSupport::park); }
            case "/deep" -> { for (int i = 0; i < 1000; i++) inBackground(() -> descend(900)); }
            case "/dump" -> inBackground(Thread::getAllStackTraces);
            case "/grow" -> grow();
            case "/collect" -> System.gc();
            default -> { synchronized (catalogue) {} prices.lock(); prices.unlock(); }
        }
    }

    static void handle(HttpExchange exchange) throws IOException {
        try {
            exchange.getRequestBody().readAllBytes();
            route(exchange.getRequestURI().getPath());
        } catch (InterruptedException interrupted) {
            throw new IOException(interrupted);
        }
        exchange.sendResponseHeaders(200, 2);
        exchange.getResponseBody().write("ok".getBytes());
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        HttpServer server = HttpServer.create(address, 128);
        server.setExecutor(Executors.newFixedThreadPool(16));
        server.createContext("/", Server::handle);
        server.start();
    }
}
