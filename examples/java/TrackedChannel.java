import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentNavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;

/**
 * Gives each message its own outcome.
 *
 * <p>The broker returns an unroutable message and then acks it, so {@code waitForConfirms} calls it
 * a success. A return does not say which publish it belongs to, so each message carries its number
 * in a header.
 */
final class TrackedChannel {
  /** After NACKED or UNKNOWN, some queue may have the message, so a retry can make a duplicate. */
  enum Outcome {
    CONFIRMED,
    RETURNED,
    NACKED,
    UNKNOWN
  }

  private static final String SEQUENCE_HEADER = "x-sequence";
  private static final int PERSISTENT = 2;

  private final Channel channel;
  private final ConcurrentNavigableMap<Long, CompletableFuture<Outcome>> unanswered =
      new ConcurrentSkipListMap<>();

  TrackedChannel(Connection connection) throws IOException {
    channel = connection.createChannel();
    channel.confirmSelect();
    // The return comes first. Its message is then forgotten, so the ack that follows is ignored.
    channel.addReturnListener(
        returned -> {
          Object number = returned.getProperties().getHeaders().get(SEQUENCE_HEADER);
          settle((Long) number, false, Outcome.RETURNED);
        });
    channel.addConfirmListener(
        (number, multiple) -> settle(number, multiple, Outcome.CONFIRMED),
        (number, multiple) -> settle(number, multiple, Outcome.NACKED));
    channel.addShutdownListener(
        cause -> {
          if (!cause.isInitiatedByApplication()) {
            System.err.println("the channel closed: " + cause.getMessage());
          }
          settle(Long.MAX_VALUE, true, Outcome.UNKNOWN);
        });
  }

  /** A recovered channel numbers its messages anew, so make a new connection instead. */
  static Connection connect(String uri) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    // With amqps, this trusts any certificate. Call useSslProtocol with your own SSLContext.
    factory.setUri(uri);
    factory.setAutomaticRecoveryEnabled(false);
    return factory.newConnection();
  }

  synchronized CompletableFuture<Outcome> publish(String exchange, String key, byte[] body)
      throws IOException {
    long number = channel.getNextPublishSeqNo();
    CompletableFuture<Outcome> outcome = new CompletableFuture<>();
    unanswered.put(number, outcome);
    AMQP.BasicProperties properties =
        new AMQP.BasicProperties.Builder()
            .deliveryMode(PERSISTENT)
            .headers(Map.of(SEQUENCE_HEADER, number))
            .build();
    // Without this, the broker drops an unroutable message and confirms it.
    boolean mandatory = true;
    try {
      channel.basicPublish(exchange, key, mandatory, properties, body);
    } catch (IOException | RuntimeException error) {
      System.err.println("cannot publish: " + error);
      // The client counted this message and the broker did not, so later acks would be misread.
      channel.abort();
      settle(number, false, Outcome.UNKNOWN);
    }
    return outcome;
  }

  private void settle(long number, boolean withEarlier, Outcome outcome) {
    var settled = unanswered.subMap(withEarlier ? 0 : number, true, number, true);
    for (var next = settled.pollFirstEntry(); next != null; next = settled.pollFirstEntry()) {
      next.getValue().complete(outcome);
    }
  }
}
