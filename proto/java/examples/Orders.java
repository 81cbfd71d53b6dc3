// Prints each order event, and rejects the ones that have no body.
import mqsidecar.Consumer;
import mqsidecar.Message;
import mqsidecar.RejectException;

void handle(Message message) {
    if (message.body().length == 0) {
        throw new RejectException("the event has no body");
    }
    IO.println(message.keyText() + ": " + message.bodyText());
}

void main() throws InterruptedException {
    Consumer.of("orders").concurrency(8).handler(this::handle).run();
}
