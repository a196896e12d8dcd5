import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConfirmCallback;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.Semaphore;

/** Times the Java client with mandatory publishes, asynchronous confirms and a limited window. */
public final class Confirms {
    private Confirms() {}

    /** Publishes two rounds, and prints the seconds of the second. The first warms up the JVM. */
    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        String queue = arguments[1];
        int count = Integer.parseInt(arguments[2]);
        int windowSize = Integer.parseInt(arguments[3]);
        byte[] body = new byte[Integer.parseInt(arguments[4])];

        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost("127.0.0.1");
        factory.setPort(port);
        try (Connection connection = factory.newConnection()) {
            Channel channel = connection.createChannel();
            channel.confirmSelect();
            Semaphore window = new Semaphore(windowSize);
            ConcurrentSkipListMap<Long, byte[]> inFlight = new ConcurrentSkipListMap<>();
            ConfirmCallback onConfirm = (tag, multiple) -> {
                Map<Long, byte[]> confirmed = multiple
                        ? inFlight.headMap(tag, true)
                        : inFlight.subMap(tag, true, tag, true);
                int freed = confirmed.size();
                confirmed.clear();
                window.release(freed);
            };
            channel.addConfirmListener(onConfirm, onConfirm);

            long nanoseconds = 0;
            for (int round = 0; round < 2; round++) {
                channel.queuePurge(queue);
                long started = System.nanoTime();
                for (int sent = 0; sent < count; sent++) {
                    window.acquire();
                    inFlight.put(channel.getNextPublishSeqNo(), body);
                    channel.basicPublish("", queue, true, null, body);
                }
                channel.waitForConfirmsOrDie();
                nanoseconds = System.nanoTime() - started;
            }
            System.out.println(nanoseconds / 1e9);
        }
    }
}
