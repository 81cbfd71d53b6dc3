import com.google.gson.Gson;
import com.google.gson.JsonObject;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Does what the tests ask with a broker's own client: one JSON line in, one JSON line out. */
abstract class Tool {
    /** Every operation takes the fields that it needs from this. */
    static class Request {
        String op, topic, group, name, compression, transaction, filter;
        int queues;
        long offset;
        boolean writable, batch;
        Map<String, String> settings;
        List<Note> messages;
    }

    /** A message on its way in or out. Bytes are in Base64. */
    static class Note {
        String id, queue, key, tag, body;
        long offset, deliverAtMs, seenAtMs, storedAtMs;
        int delayLevel;
        List<String[]> properties = new ArrayList<>();
    }

    private final Map<String, AutoCloseable> consumers = new HashMap<>();
    private final Map<String, List<Note>> consumed = new HashMap<>();

    abstract void createTopic(Request request) throws Exception;

    abstract void deleteTopic(Request request) throws Exception;

    abstract void setWritable(Request request) throws Exception;

    abstract List<Note> send(Request request) throws Exception;

    abstract List<Note> read(Request request) throws Exception;

    abstract Map<String, Long> endOffsets(Request request) throws Exception;

    abstract Map<String, Long> committed(Request request) throws Exception;

    abstract void commit(Request request) throws Exception;

    /** Joins the group as an ordinary ordered consumer that adds what it gets to `seen`. */
    abstract AutoCloseable startConsumer(Request request, List<Note> seen) throws Exception;

    Object perform(Request request) throws Exception {
        switch (request.op) {
            case "create_topic" -> createTopic(request);
            case "delete_topic" -> deleteTopic(request);
            case "set_writable" -> setWritable(request);
            case "commit" -> commit(request);
            case "stop_consumer" -> consumers.remove(request.name).close();
            case "start_consumer" -> {
                List<Note> seen = Collections.synchronizedList(new ArrayList<>());
                consumed.put(request.name, seen);
                consumers.put(request.name, startConsumer(request, seen));
            }
            case "consumed" -> {
                return consumed.get(request.name).toArray();
            }
            case "send" -> {
                return send(request);
            }
            case "read" -> {
                return read(request);
            }
            case "end_offsets" -> {
                return endOffsets(request);
            }
            case "committed" -> {
                return committed(request);
            }
            default -> throw new IllegalArgumentException("no such operation: " + request.op);
        }
        return null;
    }

    /** Serves until standard input ends. */
    void serve() throws Exception {
        Gson gson = new Gson();
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        BufferedReader requests =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            JsonObject reply = new JsonObject();
            try {
                reply.add("result", gson.toJsonTree(perform(gson.fromJson(line, Request.class))));
            } catch (Exception error) {
                StringWriter trace = new StringWriter();
                error.printStackTrace(new PrintWriter(trace));
                reply.addProperty("error", trace.toString());
            }
            replies.println("reply " + reply);
        }
        Runtime.getRuntime().halt(0);
    }

    /** Arguments after the first, which is the address, are NAME=VALUE client settings. */
    static Map<String, String> clientSettings(String[] args) {
        Map<String, String> settings = new HashMap<>();
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }

    static byte[] decode(String base64) {
        return base64 == null ? null : Base64.getDecoder().decode(base64);
    }

    static String encode(byte[] bytes) {
        return bytes == null ? null : Base64.getEncoder().encodeToString(bytes);
    }

    static String decodeText(String base64) {
        return base64 == null ? null : new String(decode(base64), StandardCharsets.UTF_8);
    }

    static String encodeText(String text) {
        return text == null ? null : encode(text.getBytes(StandardCharsets.UTF_8));
    }
}
