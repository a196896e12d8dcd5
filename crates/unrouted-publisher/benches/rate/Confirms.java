import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConfirmCallback;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.Semaphore;

/** The baseline: the Java client with mandatory publishes, asynchronous confirms and a bounded window. */
public final class Confirms {
    private Confirms() {}

    /** Takes a port, a queue, a count, a window and a body size. Prints the seconds of a round after one to warm up. */
    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost("127.0.0.1");
        factory.setPort(Integer.parseInt(arguments[0]));
        int window = Integer.parseInt(arguments[3]);
        byte[] body = new byte[Integer.parseInt(arguments[4])];
        try (Connection connection = factory.newConnection()) {
            Channel channel = connection.createChannel();
            channel.confirmSelect();
            Semaphore room = new Semaphore(window);
            ConcurrentSkipListMap<Long, byte[]> open = new ConcurrentSkipListMap<>();
            ConfirmCallback settle = (tag, multiple) -> {
                Map<Long, byte[]> settled = multiple ? open.headMap(tag, true) : open.subMap(tag, true, tag, true);
                int count = settled.size();
                settled.clear();
                room.release(count);
            };
            channel.addConfirmListener(settle, settle);
            long elapsed = 0;
            for (int round = 0; round < 2; round++) {
                channel.queuePurge(arguments[1]);
                long started = System.nanoTime();
                for (int left = Integer.parseInt(arguments[2]); left > 0; left--) {
                    room.acquire();
                    open.put(channel.getNextPublishSeqNo(), body);
                    channel.basicPublish("", arguments[1], true, null, body);
                }
                channel.waitForConfirmsOrDie();
                elapsed = System.nanoTime() - started;
            }
            System.out.println(elapsed / 1e9);
        }
    }
}
