package mqsidecar;

import com.google.protobuf.CodedOutputStream;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;

/** Collects frames for the sidecar. The field numbers are those of sidecar.proto. */
final class FrameWriter {
    private static final int SUBSCRIBE = 1;
    private static final int ACK = 2;
    private static final int RETRY = 3;
    private static final int REJECT = 4;
    private static final int EXTEND = 5;
    private static final int DRAIN = 6;
    private static final int CAPACITY = 7;
    private static final int RUNNING = 8;
    private static final int CAUSE_NOT_STARTED = 1;
    private static final int CAUSE_UNAVAILABLE = 2;
    private static final int MAX_REASON_BYTES = 4096;
    private static final int MAX_RUNNING_KEY_BYTES = 32 * 1024;
    private static final int MAX_FRAME_BYTES = 64 * 1024;

    private interface Fields {
        void writeTo(CodedOutputStream fields) throws IOException;
    }

    private final byte[] body = new byte[MAX_FRAME_BYTES];
    private ByteBuffer out = ByteBuffer.allocate(2 * MAX_FRAME_BYTES);

    boolean isEmpty() {
        return out.position() == 0;
    }

    /** The frames so far, to be followed by {@link #clear}. */
    ByteBuffer flip() {
        return out.flip();
    }

    void clear() {
        out.clear();
    }

    void subscribe(Options options, int concurrency) {
        frame(
                SUBSCRIBE,
                fields -> {
                    text(fields, 1, options.subscription());
                    fields.writeUInt32(2, concurrency);
                    text(fields, 3, options.appName());
                    fields.writeBool(4, true);
                    fields.writeBool(5, true);
                });
    }

    /** Writes one Running for each message of the delivery. */
    void reportRunning(Delivery delivery) {
        for (Message message : delivery.messages) {
            frame(
                    RUNNING,
                    fields -> {
                        fields.writeUInt64(1, delivery.token);
                        fields.writeString(2, message.topic);
                        fields.writeString(3, message.queue);
                        fields.writeInt64(4, message.offset);
                        fields.writeString(5, message.id);
                        fields.writeByteArray(
                                6,
                                message.key,
                                0,
                                Math.min(message.key.length, MAX_RUNNING_KEY_BYTES));
                    });
        }
    }

    void answer(Delivery delivery) {
        Failure failure = delivery.failure;
        if (delivery.notStarted) {
            retry(delivery, "", 0, CAUSE_NOT_STARTED);
        } else if (failure == null) {
            frame(ACK, fields -> fields.writeUInt64(1, delivery.token));
        } else if (failure.kind() == Failure.Kind.REJECT) {
            frame(
                    REJECT,
                    fields -> {
                        fields.writeUInt64(1, delivery.token);
                        text(fields, 2, failure.reason());
                        fields.writeUInt32(3, delivery.position);
                    });
        } else {
            int cause = failure.kind() == Failure.Kind.UNAVAILABLE ? CAUSE_UNAVAILABLE : 0;
            retry(delivery, failure.reason(), failure.delayMs(), cause);
        }
    }

    void extend(long token) {
        frame(EXTEND, fields -> fields.writeUInt64(1, token));
    }

    void capacity(int concurrency) {
        frame(CAPACITY, fields -> fields.writeUInt32(1, concurrency));
    }

    void drain() {
        frame(DRAIN, _ -> {});
    }

    private void retry(Delivery delivery, String reason, int delayMs, int cause) {
        frame(
                RETRY,
                fields -> {
                    fields.writeUInt64(1, delivery.token);
                    text(fields, 2, reason);
                    fields.writeUInt32(3, delayMs);
                    fields.writeEnum(4, cause);
                    fields.writeUInt32(5, delivery.position);
                });
    }

    /** Writes the whole characters that fit in a reason, with "?" for each lone surrogate. */
    private static void text(CodedOutputStream fields, int field, String text) throws IOException {
        ByteBuffer bytes = ByteBuffer.allocate(MAX_REASON_BYTES);
        StandardCharsets.UTF_8
                .newEncoder()
                .onMalformedInput(CodingErrorAction.REPLACE)
                .encode(CharBuffer.wrap(text), bytes, true);
        fields.writeByteArray(field, bytes.array(), 0, bytes.position());
    }

    private void frame(int kind, Fields content) {
        if (out.remaining() < MAX_FRAME_BYTES) {
            out = ByteBuffer.allocate(2 * out.capacity()).put(out.flip());
        }
        try {
            CodedOutputStream fields = CodedOutputStream.newInstance(body);
            content.writeTo(fields);
            int start = out.position() + Integer.BYTES;
            CodedOutputStream frame =
                    CodedOutputStream.newInstance(out.array(), start, out.capacity() - start);
            frame.writeByteArray(kind, body, 0, fields.getTotalBytesWritten());
            out.putInt(frame.getTotalBytesWritten()).position(start + frame.getTotalBytesWritten());
        } catch (IOException e) {
            throw new UncheckedIOException("a frame outgrew its buffer", e);
        }
    }
}
