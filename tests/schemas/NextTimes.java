import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Date;
import java.util.TimeZone;
import org.quartz.CronExpression;

/** For each line of an expression, a zone and a start, prints Quartz's next five times. */
public class NextTimes {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] parts = line.split("\t");
            var cron = new CronExpression(parts[0]);
            cron.setTimeZone(TimeZone.getTimeZone(parts[1]));
            var times = new StringBuilder();
            Date time = new Date(1000 * Long.parseLong(parts[2]));
            for (int count = 0; count < 5 && (time = cron.getNextValidTimeAfter(time)) != null; count++) {
                times.append(time.getTime() / 1000).append(' ');
            }
            System.out.println(times);
        }
    }
}
