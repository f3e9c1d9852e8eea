import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.table.api.TableEnvironment;

/**
 * {@code Timed SCRIPT.sql...} runs each script in turn in one JVM, and prints the CPU seconds that
 * each took. A blank line follows each statement.
 */
public final class Timed {
  private Timed() {}

  public static void main(String[] args) throws Exception {
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    for (String script : args) {
      System.gc();
      long before = system.getProcessCpuTime();
      RunSql.run(TableEnvironment.create(RunSql.loopback("1")), Files.readString(Path.of(script)));
      System.out.println("seconds " + (system.getProcessCpuTime() - before) / 1e9);
    }
    System.exit(0);
  }
}
