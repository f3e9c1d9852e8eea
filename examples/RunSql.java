import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs a Flink SQL script on a cluster inside this process, since the SQL client in Flink's wheel
 * is broken. A blank line follows each statement.
 *
 * <pre>java -cp 'pyflink/lib/*' RunSql.java SCRIPT.sql PARALLELISM</pre>
 */
public final class RunSql {
  private static final Pattern SETTING = Pattern.compile("SET '(.+)' = '(.*)';");

  private RunSql() {}

  /** Left alone, Flink listens on every address. */
  static Configuration loopback(String parallelism) {
    Configuration configuration = new Configuration();
    String[] addresses = {
      "jobmanager.bind-host", "jobmanager.rpc.address", "rest.address", "rest.bind-address",
      "taskmanager.bind-host", "taskmanager.host",
    };
    for (String key : addresses) {
      configuration.setString(key, "127.0.0.1");
    }
    configuration.setString("rest.bind-port", "0");
    configuration.setString("parallelism.default", parallelism);
    configuration.setString("pipeline.object-reuse", "true");
    configuration.setString("restart-strategy.type", "none");
    return configuration;
  }

  static void run(TableEnvironment tables, String script) throws Exception {
    for (String statement : script.replaceAll("(?m)^--.*\n", "").strip().split("\n\n+")) {
      Matcher settings = SETTING.matcher(statement);
      if (settings.lookingAt()) {
        settings.reset().results().forEach(set -> tables.getConfig().set(set.group(1), set.group(2)));
      } else {
        tables.executeSql(statement).await();
      }
    }
  }

  public static void main(String[] args) throws Exception {
    run(TableEnvironment.create(loopback(args[1])), Files.readString(Path.of(args[0])));
    System.exit(0);
  }
}
