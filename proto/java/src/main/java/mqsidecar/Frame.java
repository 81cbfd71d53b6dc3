package mqsidecar;

import com.google.protobuf.CodedInputStream;

import java.io.IOException;

/** Decodes frames from the sidecar. A case label is a tag: field number << 3 | wire type. */
final class Frame {
    record Subscribed(int ackDeadlineMs, long maxExtensionMs, int maxFrameBytes, int revision) {}

    record Cancel(long token) {}

    record Drained() {}

    record Error(String message, boolean retryable) {}

    private static final int BYTES = 2;

    private Frame() {}

    /** Returns a Delivery, one of the records above, or null for a frame from a newer sidecar. */
    static Object decode(byte[] bytes, int offset, int size) throws IOException {
        CodedInputStream in = CodedInputStream.newInstance(bytes, offset, size);
        Object frame = null;
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            if ((tag & 7) != BYTES) {
                in.skipField(tag);
                continue;
            }
            int outer = in.pushLimit(in.readRawVarint32());
            switch (tag) {
                case 1 << 3 | BYTES -> frame = subscribed(in);
                case 2 << 3 | BYTES -> frame = delivery(in);
                case 3 << 3 | BYTES -> frame = cancel(in);
                case 4 << 3 | BYTES -> frame = new Drained();
                case 5 << 3 | BYTES -> frame = error(in);
                default -> {}
            }
            in.skipRawBytes(in.getBytesUntilLimit());
            in.popLimit(outer);
        }
        return frame;
    }

    private static Subscribed subscribed(CodedInputStream in) throws IOException {
        int ackDeadlineMs = 0;
        long maxExtensionMs = 0;
        int maxFrameBytes = 0;
        int revision = 0;
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            switch (tag) {
                case 1 << 3 -> ackDeadlineMs = in.readUInt32();
                case 2 << 3 -> maxExtensionMs = in.readUInt64();
                case 3 << 3 -> maxFrameBytes = in.readUInt32();
                case 4 << 3 -> revision = in.readUInt32();
                default -> in.skipField(tag);
            }
        }
        return new Subscribed(ackDeadlineMs, maxExtensionMs, maxFrameBytes, revision);
    }

    private static Cancel cancel(CodedInputStream in) throws IOException {
        long token = 0;
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            if (tag == 1 << 3) {
                token = in.readUInt64();
            } else {
                in.skipField(tag);
            }
        }
        return new Cancel(token);
    }

    private static Error error(CodedInputStream in) throws IOException {
        String message = "";
        boolean retryable = false;
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            switch (tag) {
                case 1 << 3 | BYTES -> message = in.readString();
                case 2 << 3 -> retryable = in.readBool();
                default -> in.skipField(tag);
            }
        }
        return new Error(message, retryable);
    }

    private static Delivery delivery(CodedInputStream in) throws IOException {
        Delivery delivery = new Delivery();
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            switch (tag) {
                case 1 << 3 -> delivery.token = in.readUInt64();
                case 2 << 3 | BYTES -> delivery.messages.add(message(in, delivery));
                case 3 << 3 -> delivery.attempt = in.readUInt32();
                case 4 << 3 -> delivery.firstDeadlineUnixMs = in.readInt64();
                case 5 << 3 -> delivery.replay = in.readBool();
                case 6 << 3 -> delivery.leaseEpoch = in.readInt64();
                default -> in.skipField(tag);
            }
        }
        delivery.deadlineUnixMs = delivery.firstDeadlineUnixMs;
        return delivery;
    }

    private static Message message(CodedInputStream in, Delivery delivery) throws IOException {
        int outer = in.pushLimit(in.readRawVarint32());
        Message message = new Message(delivery);
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            switch (tag) {
                case 1 << 3 | BYTES -> message.id = in.readString();
                case 2 << 3 | BYTES -> message.topic = in.readString();
                case 3 << 3 | BYTES -> message.queue = in.readString();
                case 4 << 3 -> message.offset = in.readInt64();
                case 5 << 3 | BYTES -> message.key = in.readByteArray();
                case 6 << 3 | BYTES -> message.tag = in.readString();
                case 7 << 3 | BYTES -> addProperty(in, message);
                case 8 << 3 | BYTES -> message.body = in.readByteArray();
                case 9 << 3 -> message.tombstone = in.readBool();
                case 10 << 3 -> message.bornUnixMs = in.readInt64();
                case 11 << 3 -> message.storedUnixMs = in.readInt64();
                case 12 << 3 | BYTES -> message.recordKey = in.readByteArray();
                case 13 << 3 -> message.keyIsRecordKey = in.readBool();
                default -> in.skipField(tag);
            }
        }
        in.popLimit(outer);
        return message;
    }

    private static void addProperty(CodedInputStream in, Message message) throws IOException {
        int outer = in.pushLimit(in.readRawVarint32());
        String name = "";
        byte[] value = {};
        for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
            switch (tag) {
                case 1 << 3 | BYTES -> name = in.readString();
                case 2 << 3 | BYTES -> value = in.readByteArray();
                default -> in.skipField(tag);
            }
        }
        in.popLimit(outer);
        message.addProperty(name, value);
    }
}
