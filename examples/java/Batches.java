import com.rabbitmq.client.Connection;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;

/** Waits for the answers of one batch at a time. Arguments: URI EXCHANGE KEY... */
final class Batches {
  private static final int BATCH_SIZE = 100;

  public static void main(String[] arguments) throws Exception {
    String exchange = arguments[1];
    List<String> keys = List.of(arguments).subList(2, arguments.length);
    byte[] body = "{}".getBytes(StandardCharsets.UTF_8);
    try (Connection connection = TrackedChannel.connect(arguments[0])) {
      TrackedChannel channel = new TrackedChannel(connection);
      for (int start = 0; start < keys.size(); start += BATCH_SIZE) {
        List<String> batch = keys.subList(start, Math.min(start + BATCH_SIZE, keys.size()));
        List<Future<TrackedChannel.Outcome>> outcomes = new ArrayList<>();
        for (String key : batch) {
          outcomes.add(channel.publish(exchange, key, body));
        }
        for (int position = 0; position < batch.size(); position++) {
          System.out.println(batch.get(position) + " " + outcomes.get(position).get());
        }
      }
    }
  }
}
