import com.rabbitmq.client.Connection;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Publishes one message for each key, and waits for each. Arguments: URI EXCHANGE KEY... */
final class Singly {
  public static void main(String[] arguments) throws Exception {
    String exchange = arguments[1];
    List<String> keys = List.of(arguments).subList(2, arguments.length);
    byte[] body = "{}".getBytes(StandardCharsets.UTF_8);
    try (Connection connection = TrackedChannel.connect(arguments[0])) {
      TrackedChannel channel = new TrackedChannel(connection);
      for (String key : keys) {
        System.out.println(key + " " + channel.publish(exchange, key, body).get());
      }
    }
  }
}
