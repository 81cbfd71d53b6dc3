import java.io.IOException;
import java.io.InputStream;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.MethodModel;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Copies RocketMQ's NettyRemotingClient from the class path to OUTPUT_DIRECTORY, with a lower bound
 * on the timeout of invokeSync. Usage: {@code MinimumTimeout.java OUTPUT_DIRECTORY TIMEOUT_MS}
 *
 * <p>mqadmin's timeouts of 3 and 5 s have no setting. Its first request also loads Netty and
 * generates the JSON codecs within that time, so it expires on a busy machine.
 */
record MinimumTimeout(long timeoutMs) implements CodeTransform {
    private static final String CLASS_FILE =
            "org/apache/rocketmq/remoting/netty/NettyRemotingClient.class";
    private static final int TIMEOUT_PARAMETER_INDEX = 2;

    static void main(String[] arguments) throws IOException {
        var transform =
                ClassTransform.transformingMethodBodies(
                        MinimumTimeout::isInvokeSync,
                        new MinimumTimeout(Long.parseLong(arguments[1])));
        Path output = Path.of(arguments[0], CLASS_FILE);
        Files.createDirectories(output.getParent());
        try (InputStream input = ClassLoader.getSystemResourceAsStream(CLASS_FILE)) {
            ClassFile classFile = ClassFile.of();
            Files.write(
                    output,
                    classFile.transformClass(classFile.parse(input.readAllBytes()), transform));
        }
    }

    private static boolean isInvokeSync(MethodModel method) {
        return method.methodName().equalsString("invokeSync");
    }

    @Override
    public void atStart(CodeBuilder code) {
        int slot = code.parameterSlot(TIMEOUT_PARAMETER_INDEX);
        code.lload(slot)
                .loadConstant(timeoutMs)
                .invokestatic(
                        ClassDesc.of("java.lang.Math"), "max", MethodTypeDesc.ofDescriptor("(JJ)J"))
                .lstore(slot);
    }

    @Override
    public void accept(CodeBuilder code, CodeElement element) {
        code.with(element);
    }
}
