package example;

import mqsidecar.Message;
import mqsidecar.RejectException;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Service;

/** An ordinary bean. With a database, make handle @Transactional: the ack follows the commit. */
@Service
public class OrderService {
    private static final Logger LOG = LoggerFactory.getLogger(OrderService.class);

    public void handle(Message message) {
        if (message.body().length == 0) {
            throw new RejectException("the event has no body");
        }
        LOG.info("handled an event of {} bytes", message.body().length);
    }
}
