import com.rabbitmq.client.Connection;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.Semaphore;

/** Keeps a limited number of messages in flight. Arguments: URI EXCHANGE KEY... */
final class Asynchronously {
  private static final int WINDOW = 100;

  public static void main(String[] arguments) throws Exception {
    String exchange = arguments[1];
    List<String> keys = List.of(arguments).subList(2, arguments.length);
    byte[] body = "{}".getBytes(StandardCharsets.UTF_8);
    try (Connection connection = TrackedChannel.connect(arguments[0])) {
      TrackedChannel channel = new TrackedChannel(connection);
      Semaphore window = new Semaphore(WINDOW);
      for (String key : keys) {
        window.acquire();
        // This runs on the connection's own thread, so it must not block or publish.
        channel
            .publish(exchange, key, body)
            .thenAccept(
                outcome -> {
                  System.out.println(key + " " + outcome);
                  window.release();
                });
      }
      // The whole window is free only when every message has its answer.
      window.acquire(WINDOW);
    }
  }
}
